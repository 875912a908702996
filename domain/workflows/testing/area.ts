import type { Context, Decision } from "../../decision.js";
import type { State } from "../state.js";

/** Seeded randomness. Nothing in a simulation may use any other. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x9e3779b1) >>> 0;
  }

  /** In [0, 1), by Mulberry32. */
  readonly next = (): number => {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };

  /** From 0 up to, but not including, `bound`. */
  int(bound: number): number {
    return Math.floor(this.next() * bound);
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  /** Undefined if there are no items. */
  pick<Item>(items: Iterable<Item>): Item | undefined {
    const all = [...items];
    return all[this.int(all.length)];
  }
}

/** How an area takes part in the simulator. It keeps nothing between calls: writers come and go. */
export interface SimulatedArea {
  readonly name: string;
  /** Decides one random command, as an admin. It may throw a `Refusal`; any other throw is a failure. */
  command(state: State, context: Context, random: Random): Decision<unknown>;
  /** Throws if an invariant is broken. It is given the state between any two commands. */
  check(state: State): void;
  /**
   * Once the faults have stopped: what well-behaved clients and timers would do next to finish the
   * area's work, or undefined if none is left. It must come to undefined, or the run fails.
   */
  finish?(state: State, context: Context): Decision<unknown> | undefined;
}
