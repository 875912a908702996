import { type ProcessTable, processTable } from "./processes.js";

/** While pods keep ending, a refresh is followed by a rest so many times as long. */
const REST = 20;
const LONGEST_REST_MS = 30;

interface Entry {
  readonly birth: string;
  tag: string | undefined;
}

/**
 * Knows which processes belong to which pod: those in its process group, their descendants, and those that
 * carry its tag. A process is examined once, when it is first seen, so a look costs little.
 */
export class Census {
  readonly #groups = new Map<number, string>();
  readonly #waiting: (() => void)[] = [];
  #restedAtMs = 0;
  #known = new Map<number, Entry>();
  #table: ProcessTable = processTable();

  get table(): ProcessTable {
    return this.#table;
  }

  enrol(group: number, tag: string): void {
    this.#groups.set(group, tag);
    this.#known.delete(group);
  }

  dismiss(group: number, tag: string): void {
    if (this.#groups.get(group) === tag) this.#groups.delete(group);
  }

  refresh(): void {
    this.#table = processTable();
    const known = new Map<number, Entry>();
    for (const pid of this.#table.pids()) {
      const entry = this.#examine(pid);
      if (entry) known.set(pid, entry);
    }
    this.#known = known;
  }

  /** Refreshes, then calls back. Pods that end together share one refresh. */
  afterRefresh(callback: () => void): void {
    if (this.#waiting.push(callback) > 1) return;
    const refresh = (): void => {
      const startMs = performance.now();
      this.refresh();
      this.#restedAtMs = performance.now() + Math.min(REST * (performance.now() - startMs), LONGEST_REST_MS);
      for (const waiting of this.#waiting.splice(0)) waiting();
    };
    const waitMs = this.#restedAtMs - performance.now();
    if (waitMs > 0) setTimeout(refresh, waitMs);
    else setImmediate(refresh);
  }

  /** Those seen by the last `refresh` that are still the same process. */
  members(tag: string): number[] {
    const pids: number[] = [];
    for (const [pid, entry] of this.#known) {
      if (entry.tag !== tag) continue;
      if (this.#table.info(pid)?.birth === entry.birth) pids.push(pid);
      else this.#known.delete(pid);
    }
    return pids;
  }

  #examine(pid: number): Entry | undefined {
    const known = this.#known.get(pid);
    if (known) return known;
    const info = this.#table.info(pid);
    if (!info) return undefined;
    const entry: Entry = { birth: info.birth, tag: this.#groups.get(info.group) };
    this.#known.set(pid, entry);
    // An agent that one of its own jobs restarted must not kill itself as that job's leftover.
    if (pid !== process.pid) entry.tag ??= this.#table.tag(pid) ?? this.#examine(info.parent)?.tag;
    return entry;
  }
}
