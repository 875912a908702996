import type { State } from "../state.js";
import { Claims } from "./claims.js";
import { Finder } from "./finder.js";

/** What the scheduler keeps between passes. None of it is in the log: a new writer starts without it. */
export interface Memory {
  readonly finder: Finder;
  readonly claims: Claims;
  /** The state's revision when the last whole pass ended. */
  settledAt: number;
}

const memories = new WeakMap<State, Memory>();

export function memoryOf(state: State): Memory {
  const memory = memories.get(state) ?? {
    finder: new Finder(state.capacity),
    claims: new Claims(),
    settledAt: -1,
  };
  memories.set(state, memory);
  return memory;
}
