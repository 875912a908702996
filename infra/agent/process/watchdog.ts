import type { Census } from "./census.js";
import { describeUse, type Meter } from "./meter.js";

/** A pod with no limit is measured only for the record. */
const UNLIMITED_EVERY_MS = 2_000;
/** An exact count blocks the agent, so the next one waits this many times as long as it took. */
const REST = { overLimit: 10, newPeak: 200 };

/** Adds up the memory of a pod's processes, where no cgroup does. */
export class Watchdog implements Meter {
  peakBytes = 0;
  #lookedMs = 0;
  #counted = { atMs: 0, tookMs: 0 };

  constructor(
    private readonly census: Census,
    private readonly tag: string,
    private readonly limitBytes: number,
  ) {}

  check(nowMs: number): string | undefined {
    if (this.limitBytes === 0 && nowMs < this.#lookedMs + UNLIMITED_EVERY_MS) return undefined;
    this.#lookedMs = nowMs;
    this.#measure(nowMs);
    if (!this.#isOver(this.peakBytes)) return undefined;
    return `ran out of memory: ${describeUse(this.limitBytes, this.peakBytes)}`;
  }

  pids(): number[] {
    return [];
  }

  close(): void {}

  #isOver(bytes: number): boolean {
    return this.limitBytes > 0 && bytes > this.limitBytes;
  }

  /** The quick sum counts a page once for each fork that shares it, so it only says when to count exactly. */
  #measure(nowMs: number): void {
    const { table } = this.census;
    const pids = this.census.members(this.tag);
    const atMost = pids.reduce((sum, pid) => sum + table.residentBytes(pid), 0);
    const rest = this.#isOver(atMost) ? REST.overLimit : REST.newPeak;
    if (atMost <= this.peakBytes || nowMs < this.#counted.atMs + rest * this.#counted.tookMs) return;
    const began = performance.now();
    const exact = pids.reduce((sum, pid) => sum + table.proportionalBytes(pid), 0);
    this.#counted = { atMs: nowMs, tookMs: performance.now() - began };
    this.peakBytes = Math.max(this.peakBytes, exact);
  }
}
