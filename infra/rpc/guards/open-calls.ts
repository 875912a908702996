import type { Call } from "./call.js";

/**
 * Not a Set: each table that a busy Set outgrows points to the next, so one that has reached V8's old space keeps
 * all later calls alive until a full collection.
 */
export class OpenCalls {
  readonly #calls: Call[] = [];

  get size(): number {
    return this.#calls.length;
  }

  add(call: Call): void {
    call.slot = this.#calls.push(call) - 1;
  }

  /** Whether it was there. */
  delete(call: Call): boolean {
    const last = call.slot < 0 ? undefined : this.#calls.pop();
    if (!last) return false;
    if (last !== call) this.#calls[call.slot] = last;
    last.slot = call.slot;
    call.slot = -1;
    return true;
  }

  all(): Call[] {
    return [...this.#calls];
  }
}
