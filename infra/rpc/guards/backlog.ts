import type { Limits } from "./limits.js";

const SWEEP_INTERVAL_MS = 1000;
/** Behind the message that a stalled stream is writing, its handler holds a page of events. */
const LEAST_STALLED_BYTES = 256 * 1024;

interface Unread {
  readonly bytes: number;
  /** The number of sweeps before it was written. */
  readonly sweep: number;
  drop(): void;
}

/**
 * The replies that their clients have not taken yet. Past the limit, the calls that have waited longest are cut
 * off. Only a reply that has outlasted a whole interval counts as stalled, so a burst to good readers passes.
 */
export class Backlog<Key> {
  /** Oldest first. */
  readonly #unread = new Map<Key, Unread>();
  #bytes = 0;
  #sweeps = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly limits: Pick<Limits, "unreadBytes" | "responseBytes">) {}

  add(key: Key, bytes: number, drop: () => void): void {
    this.remove(key);
    for (const [oldest] of this.#unread) {
      if (this.#bytes + bytes <= this.limits.responseBytes) break;
      this.#drop(oldest);
    }
    this.#unread.set(key, { bytes, drop, sweep: this.#sweeps });
    this.#bytes += bytes;
    this.#sweepSoon();
  }

  remove(key: Key): void {
    this.#bytes -= this.#unread.get(key)?.bytes ?? 0;
    this.#unread.delete(key);
  }

  #drop(key: Key): void {
    const unread = this.#unread.get(key);
    this.remove(key);
    unread?.drop();
  }

  #sweepSoon(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      const stalled = [...this.#unread].filter(([, { sweep }]) => sweep < this.#sweeps);
      let room = this.limits.unreadBytes;
      for (const [key, { bytes }] of stalled.reverse()) {
        room -= Math.max(bytes, LEAST_STALLED_BYTES);
        if (room < 0) this.#drop(key);
      }
      this.#sweeps++;
      if (this.#unread.size > 0) this.#sweepSoon();
    }, SWEEP_INTERVAL_MS).unref();
  }
}
