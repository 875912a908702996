import fc from "fast-check";
import { expect, test } from "vitest";
import { parseExpression } from "../../../domain/federation/expression.js";
import { select } from "../../../domain/federation/selection.js";
import { Refusal } from "../../../domain/refusal.js";
import { readSelection } from "./selection.js";

const clusters = Object.entries({
  full: { free: 0, cost: 1 },
  dear: { free: 4, cost: 9 },
  cheap: { free: 2, cost: 3 },
  mute: {},
}).map(([name, state]) => ({ name, values: new Map(Object.entries(state)) }));

const constraint = (priorities: string) => readSelection("constraint", { priorities });
const one = (...steps: string[]) =>
  constraint(`- priority: 1\n  steps:\n${steps.map((step) => `  - ${step}\n`).join("")}`);

test("random is uniform among the candidates", () => {
  const picks = [0, 0.25, 0.5, 0.99].map((random) => select(readSelection("", {}), clusters, random)?.chosen);
  expect(picks).toEqual(["full", "dear", "cheap", "mute"]);
});

test("filters drop clusters, and the sorted order counts", () => {
  const steps = ["filter: free > 0", "calc: total=min(cost * 2, 100) / 60"];
  expect(select(one(...steps, "sort_ascending: total", "select: first"), clusters, 0)).toEqual({
    chosen: "cheap",
    selectable: ["cheap", "dear"],
  });
  expect(select(one(...steps, "sort_descending: total", "select: first"), clusters, 0)?.chosen).toBe("dear");
  expect(select(one(...steps, "sort_descending: total", "select: last"), clusters, 0)?.chosen).toBe("cheap");
  expect(select(one("filter: free > 99", "select: random"), clusters, 0)).toBeUndefined();
});

test("the lowest priority that leaves a cluster selects", () => {
  const selection = constraint(`
- { priority: 10, steps: [{ select: first }] }
- { priority: 1, steps: [{ filter: free > 9 }, { select: first }] }
- { priority: 2, steps: [{ filter: "cost == 3 || absent" }, { select: first }] }`);
  expect(select(selection, clusters, 0)?.chosen).toBe("cheap");
});

test.each([
  "process.exit(1)",
  "a.b",
  "a[0]",
  "eval('1')",
  "this",
  "a; b",
  "a = 1",
  "1 +",
  "",
  "[1]",
  "a >> 1",
])("%j is not an expression", (text) =>
  expect(() => parseExpression(text, "")).toThrow("is not an expression"),
);

test("mistakes are named", () => {
  expect(() => readSelection("best", {})).toThrow("neither random nor constraint");
  expect(() => readSelection("constraint", {})).toThrow("select_options.priorities: is empty");
  expect(() => one("filtre: a", "select: first")).toThrow(/:3: .*did you mean "filter"/);
  expect(() => one("filter: a")).toThrow("must be select");
  expect(() => one("calc: a + 1", "select: first")).toThrow("NAME=EXPRESSION");
});

test("any text is refused, or evaluates to a plain value", () => {
  const token = fc.constantFrom(
    ..."a constructor __proto__ min ( ) , + - * / % < == && ! 0 1.5 'x' . [".split(" "),
  );
  fc.assert(
    fc.property(fc.array(token, { maxLength: 6 }), (tokens) => {
      try {
        const value = parseExpression(tokens.join(" "), "")((name) => (name === "a" ? 2 : undefined));
        expect(["number", "string", "boolean", "undefined"]).toContain(typeof value);
      } catch (error) {
        expect(error).toBeInstanceOf(Refusal);
      }
    }),
    { numRuns: 2_000 },
  );
});
