import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { Database } from "better-sqlite3";

/** So many pages of the WAL are worth a checkpoint. */
const DUE_PAGES = 2_000;
/** A WAL starts over only between transactions with nothing left to copy. At this size the projector waits for that. */
const MAX_WAL_PAGES = 32_000;

interface WalState {
  readonly log: number;
  readonly checkpointed: number;
}

/** Copies the read models' WAL into their file on another thread, so that queries do not wait for its syncs. */
export class Checkpointer {
  readonly #isBusy = new Int32Array(new SharedArrayBuffer(4));
  #worker: Worker | undefined;

  constructor(private readonly db: Database) {
    db.pragma(`wal_autocheckpoint = ${MAX_WAL_PAGES}`);
  }

  /** Call after each transaction. */
  keepUp(): void {
    if (Atomics.load(this.#isBusy, 0) === 1) return;
    const [{ log, checkpointed }] = this.db.pragma("wal_checkpoint(NOOP)") as [WalState];
    if (log - checkpointed < DUE_PAGES || log >= MAX_WAL_PAGES) return;
    const workerData = { path: this.db.name, isBusy: this.#isBusy };
    // If it dies, the projector's own checkpoints remain, and meet any trouble with the file themselves.
    this.#worker ??= new Worker(new URL("./checkpoint-worker.js", import.meta.url), { workerData }).on(
      "error",
      () => {},
    );
    Atomics.store(this.#isBusy, 0, 1);
    this.#worker.postMessage("checkpoint");
  }

  async close(): Promise<void> {
    const worker = this.#worker;
    if (!worker || worker.threadId < 0) return;
    worker.postMessage("close");
    await once(worker, "exit").catch(() => {});
  }
}
