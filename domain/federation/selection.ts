import type { Expression } from "./expression.js";
import type { Value } from "./jobspec.js";

export const PICKS = ["first", "last", "random"] as const;

export type Step =
  | { readonly filter: Expression }
  | { readonly name: string; readonly calc: Expression }
  | { readonly sort: Expression; readonly descending: boolean };

export interface Priority {
  readonly steps: readonly Step[];
  readonly pick: (typeof PICKS)[number];
}

export interface Selection {
  readonly algorithm: string;
  /** Tried in order, until one leaves a cluster. */
  readonly priorities: readonly Priority[];
}

export const RANDOM: Selection = { algorithm: "random", priorities: [{ steps: [], pick: "random" }] };

export interface Candidate {
  readonly name: string;
  readonly values: ReadonlyMap<string, Value>;
}

/** A cluster for which a step has no value drops out. */
function take(step: Step, candidates: readonly Candidate[]): Candidate[] {
  const expression = "filter" in step ? step.filter : "calc" in step ? step.calc : step.sort;
  const rated = candidates.flatMap((each) => {
    const value = expression((name) => each.values.get(name));
    return value === undefined ? [] : { ...each, value };
  });
  if ("filter" in step) return rated.filter(({ value }) => value === true);
  if ("calc" in step)
    return rated.map(({ name, values, value }) => ({ name, values: new Map(values).set(step.name, value) }));
  return rated
    .filter(({ value }) => typeof value === "number")
    .sort((a, b) => (Number(a.value) - Number(b.value)) * (step.descending ? -1 : 1));
}

/** `random` is from 0 up to 1. Undefined if no priority leaves a cluster. */
export function select(
  { priorities }: Selection,
  candidates: readonly Candidate[],
  random: number,
): { chosen: string; selectable: string[] } | undefined {
  for (const { steps, pick } of priorities) {
    const selectable = steps.reduce((left, step) => take(step, left), candidates).map(({ name }) => name);
    const chosen = selectable.at(
      { first: 0, last: -1, random: Math.floor(random * selectable.length) }[pick],
    );
    if (chosen !== undefined) return { chosen, selectable };
  }
  return undefined;
}
