import { rmdirSync } from "node:fs";
import { join } from "node:path";
import { readIfThere } from "../files.js";
import type { Census } from "./census.js";

/** Watches one pod's memory. */
export interface Meter {
  /** What the pod holds that the kernel cannot take back, as of the last `check`. */
  readonly usedBytes: number;
  readonly peakBytes: number;
  /** Says what happened, once the pod has run out of memory. */
  check(): string | undefined;
  /** Processes that it knows to be the pod's. */
  pids(): number[];
  /** Call when the pod has no process left. */
  close(): void;
}

const UNITS = ["", "Ki", "Mi", "Gi", "Ti"];

export function mebibytesText(bytes: number): string {
  return `${Math.ceil(bytes / 2 ** 20)}Mi`;
}

export function describeUse(limitBytes: number, peakBytes: number): string {
  const power = UNITS.findLastIndex((_, index) => limitBytes % 1024 ** index === 0);
  const asked = limitBytes > 0 ? `${limitBytes / 1024 ** power}${UNITS[power]}` : "no set amount";
  return `it asked for ${asked}${peakBytes > 0 ? `, and its peak was ${mebibytesText(peakBytes)}` : ""}`;
}

/** An exact count blocks the supervisor, so the next waits this many times the processor time that it took. */
const REST = { overLimit: 10, underLimit: 100 };

/** Adds up the memory of a pod's processes, where no cgroup does. */
export class Watchdog implements Meter {
  usedBytes = 0;
  peakBytes = 0;
  #counted = { atMs: 0, tookMs: 0, bytes: 0 };

  constructor(
    private readonly census: Census,
    private readonly tag: string,
    private readonly limitBytes: number,
    private readonly counts: (pid: number) => boolean,
  ) {}

  check(): string | undefined {
    this.usedBytes = this.#measure();
    this.peakBytes = Math.max(this.peakBytes, this.usedBytes);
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

  /** Forks share pages, so the truth lies between the largest process and the sum of them all. */
  #measure(): number {
    const { table } = this.census;
    const pids = this.census
      .members(this.tag)
      .map(({ pid }) => pid)
      .filter(this.counts);
    const sizes = pids.map((pid) => table.residentBytes(pid));
    const [atLeast, atMost] = [Math.max(0, ...sizes), sizes.reduce((sum, size) => sum + size, 0)];
    const rest = this.#isOver(atMost) ? REST.overLimit : REST.underLimit;
    const isDue = performance.now() >= this.#counted.atMs + rest * this.#counted.tookMs;
    if (isDue && atMost > atLeast && (this.#isOver(atMost) || atMost - atLeast > atLeast / 50)) {
      const before = process.cpuUsage();
      const bytes = pids.reduce((sum, pid) => sum + table.proportionalBytes(pid), 0);
      const { user, system } = process.cpuUsage(before);
      this.#counted = { atMs: performance.now(), tookMs: (user + system) / 1000, bytes };
    }
    return Math.max(atLeast, Math.min(atMost, this.#counted.bytes));
  }
}

/** Reads what the kernel has counted and done. */
export class CgroupMeter implements Meter {
  usedBytes = 0;
  peakBytes = 0;

  constructor(
    private readonly path: string,
    private readonly limitBytes: number,
  ) {}

  check(): string | undefined {
    const held = [...this.#read("memory.stat").matchAll(/^(?:anon|shmem) (\d+)/gm)];
    this.usedBytes = held.reduce((sum, [, bytes]) => sum + Number(bytes), 0);
    const bytes = Number(this.#read("memory.peak") || this.#read("memory.current"));
    const events = this.#read("memory.events");
    const reachedLimit = /^oom [1-9]/m.test(events);
    // Before Linux 5.19 there is no memory.peak, and samples miss the last rise.
    this.peakBytes = Math.max(this.peakBytes, bytes, reachedLimit ? this.limitBytes : 0);
    if (!/^oom_kill [1-9]/m.test(events)) return undefined;
    const what = reachedLimit ? "ran out of memory" : "was killed when the node ran out of memory";
    return `${what}: ${describeUse(this.limitBytes, this.peakBytes)}`;
  }

  pids(): number[] {
    // A process of another PID namespace is listed as 0, which kill() takes for the caller's own group.
    return this.#read("cgroup.procs")
      .split("\n")
      .map(Number)
      .filter((pid) => pid > 0 && pid !== process.pid);
  }

  close(): void {
    removeCgroup(this.path);
  }

  #read(file: string): string {
    return readIfThere(join(this.path, file)) ?? "";
  }
}

export function removeCgroup(path: string): void {
  try {
    rmdirSync(path);
  } catch {
    // It went with a restart of the machine, or the job made cgroups of its own in it.
  }
}
