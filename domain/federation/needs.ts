import { invalid, quoted } from "../refusal.js";
import { type Request, type Requirement, SLOT } from "./jobspec.js";
import { convert } from "./units.js";

/** A request without slots, in the units of one graph. */
export interface Need {
  readonly type: string;
  readonly count: number;
  readonly requires: readonly Requirement[];
  readonly children: readonly Need[];
}

export class OtherUnit extends Error {}

const MAX_STEPS = 3_000_000;
const STEPS_PER_CLUSTER = 10_000;

/** Matching is NP-hard in general, so each call gets a fixed amount of work. */
export class Effort {
  #left: number;

  constructor(clusters = 1) {
    this.#left = MAX_STEPS + STEPS_PER_CLUSTER * clusters;
  }

  spend(steps: number): void {
    this.#left -= steps;
    if (this.#left >= 0) return;
    throw invalid(
      "resources",
      "they compete with each other in too many ways to be matched; ask for fewer kinds",
    );
  }
}

/** What a slot requires is asked of the resource around it. */
function requiresOfSlots(requests: readonly Request[]): Requirement[] {
  return requests.flatMap(({ type, count, requires, children }) =>
    type === SLOT && count > 0 ? [...requires, ...requiresOfSlots(children)] : [],
  );
}

function merged(needs: readonly Need[]): Need[] {
  const byKey = new Map<string, Need>();
  for (const need of needs) {
    const key = JSON.stringify({ ...need, count: 0 });
    byKey.set(key, { ...need, count: need.count + (byKey.get(key)?.count ?? 0) });
  }
  return [...byKey.values()];
}

export function needsOf(resources: readonly Request[], units: ReadonlyMap<string, string>): Need[] {
  /** `loose` is set outside every resource, where what a slot requires falls to its children. */
  function flatten(requests: readonly Request[], times: number, loose?: readonly Requirement[]): Need[] {
    return requests.flatMap(({ type, count, unit = "", requires, children }): Need[] => {
      if (count === 0) return [];
      if (type === SLOT) return flatten(children, times * count, loose && [...loose, ...requires]);
      const own = units.get(type) ?? "";
      const amount = convert(times * count, unit, own);
      if (amount === undefined) {
        throw new OtherUnit(
          `it asks for ${quoted(type)} in ${quoted(unit)}, which is counted in ${quoted(own)}`,
        );
      }
      const all = [...(loose ?? []), ...requires, ...requiresOfSlots(children)];
      return [{ type, count: Math.ceil(amount), requires: all, children: merged(flatten(children, 1)) }];
    });
  }
  return merged(flatten(resources, 1, []));
}
