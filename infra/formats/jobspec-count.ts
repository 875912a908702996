// The count of a resource in a jobspec: a number, a mapping or text for a range (Flux RFC 14 and 45), or a set (RFC 22).
import { invalid, quoted } from "../../domain/refusal.js";
import { Fields } from "./fields.js";
import { isMapping, type Mapping } from "./kubernetes/tree.js";

/** Such as `2-8`, `2+` or `2-16:2:*`. */
const RANGE = /^(\d+)(?:\+|-(\d+))?(?::\d+(?::[+*^])?)?$/;
/** Such as `1-3,8,27`. */
const SET = /^\d+(-\d+)?(,\d+(-\d+)?)+$/;

function boundsIn(text: string, path: string): Mapping | undefined {
  const bare = text.trim().replace(/^\[(.*)\]$/, "$1");
  const [, min = "", max = min] = RANGE.exec(bare) ?? [];
  if (min) return { min, max };
  if (!SET.test(bare)) return undefined;
  const numbers = bare.split(/[,-]/);
  if (numbers.every((each, index) => Number(each) >= Number(numbers[index - 1] ?? 0)))
    return { min: numbers[0] ?? "" };
  throw invalid(path, `the counts in ${quoted(text)} must ascend`);
}

/** The least count that is acceptable. */
export function countOf(fields: Pick<Fields<"count">, "get" | "at" | "count">): number {
  const [tree = null, path] = [fields.get("count"), fields.at("count")];
  const bounds = typeof tree === "string" && !/^\d+$/.test(tree) ? (boundsIn(tree, path) ?? null) : tree;
  if (!isMapping(bounds)) return fields.count("count") ?? 1;
  const range = new Fields(bounds, path, ["min", "max", "operator", "operand"]);
  const min = range.count("min");
  if (min === undefined) throw invalid(path, "a range needs a min");
  if (min > (range.count("max") ?? min)) throw invalid(path, "min is above max");
  return min;
}
