import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { constants, setPriority } from "node:os";
import type { KafkaOptions } from "../../log/kafka/options.js";
import type { Logger } from "../../support/logger.js";
import type { Replica } from "../replica.js";
import { readSnapshot } from "./file.js";
import type { Order, Outcome } from "./take.js";

export const DEFAULT_SNAPSHOT_EVENTS = 50_000;
/** So many events take seconds to replay after a crash, so the next snapshot follows with no rest. */
const FAR_BEHIND_EVENTS = 100_000;
/** How long a snapshot may take on idle processors alone: so long, or so many times the last one's processor time. */
const PATIENCE = { ms: 30_000, times: 4 };
/** The process holds a whole state beside the server's, so it keeps little garbage. */
const NODE_FLAGS = ["--max-semi-space-size=4", "--heap-growing-percent=20"];
const CHECK_MS = 1_000;
const REST_AFTER_FAILURE_MS = 30_000;

export interface SnapshotOptions {
  readonly dir: string;
  readonly kafka?: KafkaOptions | undefined;
  readonly logger: Logger;
  /** How many events may follow a snapshot before the next is taken. 0 means that none is taken. */
  readonly snapshotEvery?: number | undefined;
}

/**
 * A directory's snapshot. Another process takes it, from the log alone: so it holds only what is committed,
 * and the server neither stops for it nor needs room for a second state.
 */
export class Snapshots {
  #position = 0;
  #timer: NodeJS.Timeout | undefined;
  #child: ChildProcess | undefined;
  #processorMs = 0;
  #closed = false;

  constructor(private readonly options: SnapshotOptions) {}

  readonly restore = async (): Promise<Replica | undefined> => {
    const { dir, logger } = this.options;
    const replica = await readSnapshot(dir, (cause) => logger.warn({ cause }, "dropped the snapshot"));
    this.#position = replica?.head.position ?? 0;
    if (replica) logger.info({ position: this.#position }, "restored the snapshot");
    return replica;
  };

  /** Takes one whenever `position` is far enough past the last. */
  keepUpWith(position: () => number, afterMs = CHECK_MS): void {
    const { snapshotEvery = DEFAULT_SNAPSHOT_EVENTS } = this.options;
    if (this.#closed || snapshotEvery === 0) return;
    this.#timer = setTimeout(async () => {
      const restMs = position() - this.#position >= snapshotEvery ? await this.#take(position) : CHECK_MS;
      this.keepUpWith(position, restMs);
    }, afterMs).unref();
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    const child = this.#child;
    if (child?.kill("SIGKILL")) await once(child, "exit");
  }

  /** Returns how long to rest. */
  async #take(position: () => number): Promise<number> {
    const { logger } = this.options;
    const patience = AbortSignal.timeout(Math.max(PATIENCE.ms, PATIENCE.times * this.#processorMs));
    let startMs = performance.now();
    const outcome = await this.#runChild(patience)
      .catch((error: Error) => {
        if (!patience.aborted || this.#closed) throw error;
        startMs = performance.now();
        return this.#runChild();
      })
      .catch((error: Error) => ({ error: error.message }));
    const tookMs = Math.round(performance.now() - startMs);
    this.#child = undefined;
    if ("error" in outcome) {
      if (!this.#closed) logger.warn({ cause: outcome.error }, "could not take a snapshot");
      return REST_AFTER_FAILURE_MS;
    }
    this.#position = outcome.position;
    this.#processorMs = outcome.processorMs;
    logger.info({ position: outcome.position, tookMs }, "took a snapshot");
    return position() - this.#position > FAR_BEHIND_EVENTS ? CHECK_MS : tookMs;
  }

  /** With `patience`, it uses only idle processors, and is killed when that runs out. */
  #runChild(patience?: AbortSignal): Promise<Outcome> {
    const { dir, kafka } = this.options;
    return new Promise((resolve, reject) => {
      const child = fork(new URL("./take.js", import.meta.url), {
        execArgv: NODE_FLAGS,
        signal: patience,
        killSignal: "SIGKILL",
        serialization: "advanced",
        stdio: ["ignore", "ignore", "ignore", "ipc"],
      });
      this.#child = child;
      child.on("error", reject).once("message", (outcome) => resolve(outcome as Outcome));
      child.once("close", (code, signal) => reject(new Error(`its process ended with ${signal ?? code}`)));
      child.send({ dir, kafka, onlyIdle: patience !== undefined } satisfies Order);
      if (child.pid) setPriority(child.pid, constants.priority.PRIORITY_BELOW_NORMAL);
    });
  }
}
