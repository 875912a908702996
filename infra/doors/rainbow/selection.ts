import { parseExpression } from "../../../domain/federation/expression.js";
import {
  PICKS,
  type Priority,
  RANDOM,
  type Selection,
  type Step,
} from "../../../domain/federation/selection.js";
import { invalid, quoted } from "../../../domain/refusal.js";
import { Fields, numberIn } from "../../formats/fields.js";
import { readField } from "../../formats/jobspec.js";
import { suggestion } from "../../formats/kubernetes/suggest.js";
import { asList, asMapping, asText, type Tree } from "../../formats/kubernetes/tree.js";

const MAX_STEPS = 64;
const STEPS = ["filter", "calc", "sort_ascending", "sort_descending", "select"];

function readStep(tree: Tree, at: string): Step | Priority["pick"] {
  const [[kind = "", value = null] = [], other] = Object.entries(asMapping(tree, at));
  if (other) throw invalid(at, "a step has one key; start the next with a dash");
  if (!STEPS.includes(kind)) throw invalid(at, `${quoted(kind)} is not a step${suggestion(kind, STEPS)}`);
  const path = `${at}.${kind}`;
  const text = asText(value, path).trim();
  if (kind === "filter") return { filter: parseExpression(text, path) };
  if (kind === "calc") {
    const [, name, formula = ""] = /^([A-Za-z_]\w*)\s*=(?!=)(.*)$/s.exec(text) ?? [];
    if (!name) throw invalid(path, `expected NAME=EXPRESSION, but found ${quoted(text)}`);
    return { name, calc: parseExpression(formula, path) };
  }
  if (kind !== "select") return { sort: parseExpression(text, path), descending: kind === "sort_descending" };
  const pick = PICKS.find((each) => each === text.toLowerCase());
  if (!pick) throw invalid(path, `${quoted(text)} is not one of ${PICKS.join(", ")}`);
  return pick;
}

function readPriorities(tree: Tree): Priority[] {
  const priorities = asList(tree, "").map((each, index) => {
    const fields = new Fields(each, `[${index}]`, ["priority", "steps"]);
    const rank = numberIn(fields.required("priority"));
    if (rank === undefined) throw invalid(fields.at("priority"), "is not a number");
    const all = fields.list("steps", readStep);
    const [steps, pick] = [all.filter((step) => typeof step !== "string"), all.at(-1)];
    if (typeof pick === "string" && steps.length === all.length - 1) return { rank, steps, pick };
    throw invalid(fields.at("steps"), "the last step, and no other, must be select");
  });
  const count = priorities.reduce((sum, { steps }) => sum + steps.length + 1, 0);
  if (count === 0 || count > MAX_STEPS)
    throw invalid("", `there must be from 1 to ${MAX_STEPS} steps, not ${count}`);
  return priorities.sort((a, b) => a.rank - b.rank);
}

export function readSelection(algorithm: string, options: Readonly<Record<string, string>>): Selection {
  if (algorithm === "" || algorithm === RANDOM.algorithm) return RANDOM;
  if (algorithm !== "constraint")
    throw invalid("select_algorithm", `${quoted(algorithm)} is neither random nor constraint`);
  return {
    algorithm,
    priorities: readField(options.priorities ?? "", "select_options.priorities", readPriorities),
  };
}
