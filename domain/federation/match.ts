import { quoted } from "../refusal.js";
import { plural } from "../text.js";
import type { Folded, Part } from "./fold.js";
import { alternativesOf, type Request, SLOT } from "./jobspec.js";
import { Effort, type Need, needsOf, OtherUnit, withoutSlots } from "./needs.js";
import { canPack } from "./packing.js";
import { describeRequirement, firstUnmet } from "./requirements.js";

const STEPS_PER_ALTERNATIVE = 10_000;

interface Shortage {
  readonly message: string;
  /** How much of what is short is there. Of several shortages, the nearest miss is told. */
  readonly found: number;
}

function typesIn({ type, children }: Need): string[] {
  return [...(type === SLOT ? [] : [type]), ...children.flatMap(typesIn)];
}

class Matcher {
  readonly #censuses = new Map<string, Map<Part, number>>();
  readonly #verdicts = new Map<Need, Map<Part, Shortage | undefined>>();

  constructor(
    private readonly graph: Folded,
    private readonly effort: Effort,
  ) {}

  shortageIn(part: Part, needs: readonly Need[]): Shortage | undefined {
    const flat = withoutSlots(needs);
    for (const type of new Set(flat.map((need) => need.type))) {
      const rivals = flat.filter((need) => need.type === type);
      const shortage = this.#shortageOfType(part, type, rivals);
      if (shortage) return shortage;
    }
    const fits = (some: readonly Need[]): boolean => canPack(part, some, this.graph.nested, this.effort);
    const slots = needs.filter(({ type }) => type === SLOT);
    const split = slots.find((slot) => !fits([slot]));
    if (split) return { message: describeSplit(split, part), found: 0 };
    const contested = this.#contestedType(needs);
    if (contested === undefined || fits(needs)) return undefined;
    return {
      message: `there is too little ${quoted(contested)}${where(part)} for all that ask for it`,
      found: 0,
    };
  }

  /** Counting each type by itself is exact unless this finds one. */
  #contestedType(needs: readonly Need[]): string | undefined {
    for (const need of needs) {
      const others = needs.filter((other) => other !== need);
      const hasRival = need.count > 1 || others.some(({ type }) => type === need.type);
      if (hasRival && need.children.length > 0 && this.graph.nested.has(need.type)) return need.type;
      const elsewhere = others.filter(({ type }) => type === SLOT || type !== need.type).flatMap(typesIn);
      const shared = typesIn(need).find((type) => elsewhere.includes(type));
      if (shared !== undefined) return shared;
    }
    return undefined;
  }

  /** Hall's condition: every subset of the rivals must find enough that suits one of them. */
  #shortageOfType(part: Part, type: string, rivals: readonly Need[]): Shortage | undefined {
    const census = this.#census(part, type);
    this.effort.spend(2 ** rivals.length * (census.size + rivals.length));
    const supplies = [...census].map(([candidate, copies]) => {
      const verdicts = rivals.map((need) => this.#verdict(candidate, need));
      const suits = verdicts.reduce((mask, verdict, bit) => (verdict ? mask : mask | (1 << bit)), 0);
      return { amount: copies * candidate.amount, verdicts, suits };
    });
    for (let subset = 1; subset < 1 << rivals.length; subset++) {
      const asked = rivals.reduce((sum, { count }, bit) => (subset & (1 << bit) ? sum + count : sum), 0);
      const found = supplies.reduce((sum, { amount, suits }) => (suits & subset ? sum + amount : sum), 0);
      if (found >= asked) continue;

      const unit = this.graph.units.get(type);
      const asks = `it asks for ${asked} ${unit ? `${unit} of ` : ""}${quoted(type)}${where(part)}`;
      const total = supplies.reduce((sum, { amount }) => sum + amount, 0);
      if (total < asked) return { message: `${asks}, and finds ${total}`, found: total };
      const nearest = supplies
        .flatMap(({ suits, verdicts }) => (suits & subset ? [] : (verdicts[31 - Math.clz32(subset)] ?? [])))
        .reduce((a, b) => (b.found > a.found ? b : a));
      if (found === 0) return nearest;
      return {
        message: `${asks}, and finds ${found} that will do; of the others, ${nearest.message}`,
        found,
      };
    }
    return undefined;
  }

  #verdict(candidate: Part, need: Need): Shortage | undefined {
    const verdicts = this.#verdicts.get(need) ?? new Map<Part, Shortage | undefined>();
    this.#verdicts.set(need, verdicts);
    if (verdicts.has(candidate)) return verdicts.get(candidate);
    this.effort.spend(1 + need.requires.length * candidate.attached.length);
    const unmet = firstUnmet(need.requires, candidate.attached);
    const verdict = unmet
      ? {
          message: `it asks for ${quoted(need.type)} with ${describeRequirement(unmet)}, and finds none`,
          found: 0,
        }
      : this.shortageIn(candidate, need.children);
    verdicts.set(candidate, verdict);
    return verdict;
  }

  /** The parts of a type at any depth below this one, each with the number of its copies. */
  #census(part: Part, type: string): Map<Part, number> {
    const key = `${part.id} ${type}`;
    const known = this.#censuses.get(key);
    if (known) return known;
    const census = new Map<Part, number>();
    const count = (found: Part, copies: number): unknown =>
      census.set(found, (census.get(found) ?? 0) + copies);
    for (const [child, copies] of part.children) {
      if (child.type === type) count(child, copies);
      if (child.children.size === 0 || (child.type === type && !this.graph.nested.has(type))) continue;
      for (const [found, each] of this.#census(child, type)) count(found, copies * each);
    }
    this.effort.spend(part.children.size + census.size);
    this.#censuses.set(key, census);
    return census;
  }
}

function describeSplit({ count, children }: Need, part: Part): string {
  const held = children.map((need) => `${need.count} ${quoted(need.type)}`).join(" and ");
  return `it asks for ${plural(count, "slot")} of ${held}${where(part)}, and finds too few: a slot cannot span nodes`;
}

function where({ type }: Part): string {
  return type && ` in one ${quoted(type)}`;
}

/** Why the graph, with nothing running on it, could not hold the resources; undefined if it could. */
export function shortageOf(
  graph: Folded,
  resources: readonly Request[],
  effort = new Effort(),
): string | undefined {
  const matcher = new Matcher(graph, effort);
  let first: string | undefined;
  try {
    for (const alternative of alternativesOf(resources)) {
      if (first) effort.spend(STEPS_PER_ALTERNATIVE);
      const shortage = matcher.shortageIn(graph.top, needsOf(alternative, graph));
      if (!shortage) return undefined;
      first ??= shortage.message;
    }
    return first;
  } catch (error) {
    if (error instanceof OtherUnit) return error.message;
    throw error;
  }
}
