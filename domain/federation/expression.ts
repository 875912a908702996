import jsep from "jsep";
import { invalid, quoted } from "../refusal.js";
import type { Value } from "./jobspec.js";

const MAX_LENGTH = 1_000;

export type Scope = (name: string) => Value | undefined;

/** Undefined where a name has no value, or an operator does not apply to its operands. */
export type Expression = (scope: Scope) => Value | undefined;

type Operator = (a: Value, b: Value) => Value | undefined;

function numeric(operate: (a: number, b: number) => Value): Operator {
  return (a, b) => {
    const result = typeof a === "number" && typeof b === "number" ? operate(a, b) : undefined;
    return typeof result === "number" && !Number.isFinite(result) ? undefined : result;
  };
}

const BINARY = new Map<string, Operator>([
  ["+", numeric((a, b) => a + b)],
  ["-", numeric((a, b) => a - b)],
  ["*", numeric((a, b) => a * b)],
  ["/", numeric((a, b) => a / b)],
  ["%", numeric((a, b) => a % b)],
  ["<", numeric((a, b) => a < b)],
  ["<=", numeric((a, b) => a <= b)],
  [">", numeric((a, b) => a > b)],
  [">=", numeric((a, b) => a >= b)],
  ["==", (a, b) => a === b],
  ["!=", (a, b) => a !== b],
]);

const UNARY = new Map<string, (a: Value | undefined) => Value | undefined>([
  ["-", (a) => (typeof a === "number" ? -a : undefined)],
  ["+", (a) => (typeof a === "number" ? a : undefined)],
  ["!", (a) => (typeof a === "boolean" ? !a : undefined)],
]);

const FUNCTIONS = new Map<unknown, Operator>([
  ["min", numeric(Math.min)],
  ["max", numeric(Math.max)],
]);

function applied(operate: Operator, left: Expression, right: Expression): Expression {
  return (scope) => {
    const [a, b] = [left(scope), right(scope)];
    return a === undefined || b === undefined ? undefined : operate(a, b);
  };
}

/** One side that is `decisive` settles it, even if the other has no value. */
function logical(decisive: boolean, left: Expression, right: Expression): Expression {
  return (scope) => {
    const sides = [left(scope), right(scope)];
    if (sides.includes(decisive)) return decisive;
    return sides.every((side) => side === !decisive) ? !decisive : undefined;
  };
}

function compile(tree: jsep.Expression): Expression {
  const node = tree as jsep.CoreExpression;
  if (node.type === "Literal" && node.value !== null) return () => node.value as Value;
  if (node.type === "Identifier") return (scope) => scope(node.name);
  if (node.type === "UnaryExpression") {
    const [operate, argument] = [UNARY.get(node.operator), compile(node.argument)];
    if (operate) return (scope) => operate(argument(scope));
  }
  if (node.type === "BinaryExpression") {
    const [operate, left, right] = [BINARY.get(node.operator), compile(node.left), compile(node.right)];
    if (operate) return applied(operate, left, right);
    if (node.operator === "&&" || node.operator === "||") return logical(node.operator === "||", left, right);
  }
  if (node.type === "CallExpression" && node.arguments.length > 0) {
    const operate = FUNCTIONS.get(node.callee.name);
    if (operate) return node.arguments.map(compile).reduce((a, b) => applied(operate, a, b));
  }
  throw new Error(
    `it may hold only names, numbers, text, ${[...BINARY.keys()].join(" ")} && || !, min and max`,
  );
}

/** The text is parsed, and only the operators above can ever run. */
export function parseExpression(text: string, path: string): Expression {
  if (text.length > MAX_LENGTH)
    throw invalid(path, `is ${text.length} characters long; the limit is ${MAX_LENGTH}`);
  try {
    return compile(jsep(text));
  } catch (error) {
    throw invalid(path, `${quoted(text)} is not an expression: ${(error as Error).message}`);
  }
}
