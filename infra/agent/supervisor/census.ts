import { setImmediate, setTimeout } from "node:timers/promises";
import { type ProcessInfo, type ProcessTable, processTable } from "./processes.js";

/** While pods keep ending, a refresh is followed by a rest so many times as long. */
const REST = 20;
const LONGEST_REST_MS = 30;

interface Entry {
  readonly birth: string;
  tag: string | undefined;
}

/**
 * Knows which processes belong to which pod: those in its sessions, their descendants, and those that
 * carry its tag. A process is examined once, when it is first seen, so a look costs little.
 */
export class Census {
  readonly #sessions = new Map<number, string>();
  #next: Promise<void> | undefined;
  #restedAtMs = 0;
  #known = new Map<number, Entry>();
  #table: ProcessTable = processTable();

  get table(): ProcessTable {
    return this.#table;
  }

  /** The session's leader is no member itself. */
  enrol(leader: number, tag: string): void {
    this.#sessions.set(leader, tag);
    this.#known.delete(leader);
  }

  dismiss(leader: number, tag: string): void {
    if (this.#sessions.get(leader) !== tag) return;
    this.#sessions.delete(leader);
    this.#known.delete(leader);
  }

  isEnrolled(leader: number): boolean {
    return this.#sessions.has(leader);
  }

  /** An agent that one of its own jobs restarted must not be killed as that job's leftover. */
  exempt(pid: number): void {
    const birth = this.#table.info(pid)?.birth;
    if (birth) this.#known.set(pid, { birth, tag: undefined });
  }

  /** Call after enrolling a session that already had processes. */
  reconsider(): void {
    for (const [pid, entry] of this.#known) {
      entry.tag ??= this.#sessions.get(this.#table.info(pid)?.session ?? 0);
    }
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

  /** Resolves after the next refresh. Pods that end together share one. */
  refreshed(): Promise<void> {
    this.#next ??= (async () => {
      const waitMs = this.#restedAtMs - performance.now();
      await (waitMs > 0 ? setTimeout(waitMs) : setImmediate());
      const startMs = performance.now();
      this.#next = undefined;
      this.refresh();
      this.#restedAtMs = performance.now() + Math.min(REST * (performance.now() - startMs), LONGEST_REST_MS);
    })();
    return this.#next;
  }

  /** Those seen by the last `refresh` that are still the same process. */
  members(tag: string): ProcessInfo[] {
    const members: ProcessInfo[] = [];
    for (const [pid, entry] of this.#known) {
      if (entry.tag !== tag || this.#sessions.has(pid)) continue;
      const info = this.#table.info(pid);
      if (info?.birth === entry.birth) members.push(info);
      else this.#known.delete(pid);
    }
    return members;
  }

  #examine(pid: number): Entry | undefined {
    const known = this.#known.get(pid);
    if (known) return known;
    const info = this.#table.info(pid);
    if (!info) return undefined;
    const entry: Entry = { birth: info.birth, tag: this.#sessions.get(info.session) };
    this.#known.set(pid, entry);
    if (pid !== process.pid) entry.tag ??= this.#table.tag(pid) ?? this.#examine(info.parent)?.tag;
    return entry;
  }
}
