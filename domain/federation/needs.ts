import { invalid, quoted } from "../refusal.js";
import { type Folded, isNode } from "./fold.js";
import { type Request, type Requirement, SLOT } from "./jobspec.js";
import { convert } from "./units.js";

/** A request in the units of one graph. A slot that is left stands for `count` tasks, each within one node. */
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

function namesNode({ type, children }: Request): boolean {
  return isNode(type) || children.some(namesNode);
}

export function needsOf(resources: readonly Request[], { units, inNodes }: Folded): Need[] {
  /**
   * `above` says that no resource around the requests is a node or part of one. `loose` is set outside every
   * resource, where what a slot requires falls to its children.
   */
  function flatten(
    requests: readonly Request[],
    times: number,
    above: boolean,
    loose?: readonly Requirement[],
  ): Need[] {
    return requests.flatMap((request): Need[] => {
      const { type, count, unit = "", requires, children } = request;
      if (count === 0) return [];
      if (type === SLOT) {
        const inherited = loose && [...loose, ...requires];
        const isTask = above && !namesNode(request) && children.some((child) => inNodes.has(child.type));
        const isLocal = (child: Request): boolean =>
          isTask && (child.type === SLOT || inNodes.has(child.type));
        const local = merged(flatten(children.filter(isLocal), 1, false, inherited));
        const elsewhere = children.filter((child) => !isLocal(child));
        return [...tasksOf(local, times * count), ...flatten(elsewhere, times * count, above, inherited)];
      }
      const own = units.get(type) ?? "";
      const amount = convert(times * count, unit, own);
      if (amount === undefined) {
        throw new OtherUnit(
          `it asks for ${quoted(type)} in ${quoted(unit)}, which is counted in ${quoted(own)}`,
        );
      }
      const all = [...(loose ?? []), ...requires, ...requiresOfSlots(children)];
      const inside = merged(flatten(children, 1, above && !isNode(type) && !inNodes.has(type)));
      return [{ type, count: Math.ceil(amount), requires: all, children: inside }];
    });
  }
  return merged(flatten(resources, 1, true, []));
}

function tasksOf(local: readonly Need[], count: number): Need[] {
  // One of anything lies within one node.
  const isTrivial = local.reduce((sum, need) => sum + need.count, 0) <= 1;
  return isTrivial
    ? local.map((need) => ({ ...need, count }))
    : [{ type: SLOT, count, requires: [], children: local }];
}

/** The needs as if a slot could span nodes. */
export function withoutSlots(needs: readonly Need[]): readonly Need[] {
  if (!needs.some(({ type }) => type === SLOT)) return needs;
  return merged(
    needs.flatMap((need) =>
      need.type === SLOT
        ? need.children.map((child) => ({ ...child, count: child.count * need.count }))
        : need,
    ),
  );
}
