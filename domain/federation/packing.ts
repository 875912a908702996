// The exact search, for needs that compete across levels: `socket > 2 core` beside `3 core`, say, or slots that must each lie within a node.
import { isNode, type Part } from "./fold.js";
import { SLOT } from "./jobspec.js";
import type { Effort, Need } from "./needs.js";
import { firstUnmet } from "./requirements.js";

/** For each need, at any depth: how many a subtree has met that no enclosing need has yet used. */
type Yield = readonly number[];

interface Axis {
  readonly need: Need;
  readonly parent: Axis | undefined;
  /** More than this is of no use. */
  readonly cap: number;
}

function axesOf(needs: readonly Need[], nested: ReadonlySet<string>, parent?: Axis): Axis[] {
  return needs.flatMap((need) => {
    const axis = {
      need,
      parent,
      cap:
        need.count * (parent && (parent.need.type === SLOT || nested.has(parent.need.type)) ? parent.cap : 1),
    };
    return [axis, ...axesOf(need.children, nested, axis)];
  });
}

/** Works up from the leaves, keeping for each part only the yields that no other beats. */
export function canPack(
  within: Part,
  needs: readonly Need[],
  nested: ReadonlySet<string>,
  effort: Effort,
): boolean {
  const axes = axesOf(needs, nested);
  const nothing: Yield[] = [axes.map(() => 0)];
  const known = new Map<Part, Yield[]>();

  function best(yields: readonly Yield[]): Yield[] {
    let kept: Yield[] = [];
    const covers = (a: Yield, b: Yield): boolean => a.every((count, at) => count >= (b[at] ?? 0));
    for (const each of yields) {
      effort.spend(kept.length + axes.length);
      if (!kept.some((other) => covers(other, each)))
        kept = [...kept.filter((other) => !covers(each, other)), each];
    }
    return kept;
  }

  function plus(left: readonly Yield[], right: readonly Yield[]): Yield[] {
    effort.spend(left.length * right.length * axes.length);
    const add = (a: Yield, b: Yield): Yield =>
      axes.map(({ cap }, at) => Math.min(cap, (a[at] ?? 0) + (b[at] ?? 0)));
    return best(left.flatMap((a) => right.map((b) => add(a, b))));
  }

  function times(yields: Yield[], copies: number): Yield[] {
    if (copies <= 1) return copies === 1 ? yields : nothing;
    const half = times(yields, Math.floor(copies / 2));
    return copies % 2 === 0 ? plus(half, half) : plus(plus(half, half), yields);
  }

  function below({ children }: Part): Yield[] {
    return [...children].reduce((sum, [child, copies]) => plus(sum, times(yieldsOf(child), copies)), nothing);
  }

  /** The yield once the part itself has gone to the axis; a count is negative if it cannot. */
  function taken(from: Yield, taker: Axis): Yield {
    return axes.map((axis, at) => {
      const count = from[at] ?? 0;
      if (axis === taker) return Math.min(axis.cap, count + 1);
      return axis.parent === taker ? count - axis.need.count : count;
    });
  }

  /** The yield once a node has made all the slots that it can. What they leave is of no use outside the node. */
  function inSlots(from: Yield): Yield {
    return axes.map((axis, at) => {
      const count = from[at] ?? 0;
      if (axis.parent?.need.type === SLOT) return 0;
      if (axis.need.type !== SLOT) return count;
      const room = axes.flatMap(({ parent, need }, other) =>
        parent === axis ? (from[other] ?? 0) / need.count : [],
      );
      return Math.min(axis.cap, count + Math.floor(Math.min(...room)));
    });
  }

  function yieldsOf(part: Part): Yield[] {
    const found = known.get(part);
    if (found) return found;
    const takers = axes.filter(
      ({ need }) =>
        need.type === part.type && need.type !== SLOT && !firstUnmet(need.requires, part.attached),
    );
    const options = below(part)
      .map((each) => (isNode(part.type) ? inSlots(each) : each))
      .flatMap((each) => [each, ...takers.map((taker) => taken(each, taker))])
      .filter((each) => each.every((count) => count >= 0));
    const isSpent = ({ parent }: Axis): boolean => parent?.need.type === part.type && !nested.has(part.type);
    const useful = options.map((each) => axes.map((axis, at) => (isSpent(axis) ? 0 : (each[at] ?? 0))));
    const yields = times(best(useful), part.amount);
    known.set(part, yields);
    return yields;
  }

  return below(within).some((each) =>
    axes.every(({ parent, need }, at) => parent || (each[at] ?? 0) >= need.count),
  );
}
