import type { Log } from "../log/log.js";
import { ignore } from "../support/async.js";
import { type ReadModels, requireInLog } from "./read-models.js";
import { feedInStep } from "./replay.js";
import { absorb, type Replica } from "./replica.js";

/** Keeps a replica and the read models up with what others write. */
export class Follower {
  /** Why the last round failed, if it did. */
  failure: Error | undefined;
  #current: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #stopped = false;

  constructor(
    private readonly log: Log,
    private readonly models: ReadModels,
    readonly replica: Replica,
  ) {}

  /** Takes in all that was in the log when this call began. Callers share rounds that have yet to start. */
  catchUp(): Promise<void> {
    this.#next ??= this.#current.then(() => {
      this.#next = undefined;
      const round = this.#round();
      this.#current = round.catch(ignore);
      return round;
    });
    return this.#next;
  }

  /** The replica is someone else's from now on. */
  stop(): void {
    this.#stopped = true;
  }

  async #round(): Promise<void> {
    const { log, models, replica } = this;
    if (this.#stopped) return;
    try {
      // The read models are behind a snapshot when they are being rebuilt.
      const isAhead = replica.head.position > models.fed.position;
      // Reading checks only the place where it starts, and the log must still have the later one too.
      if (replica.head.position !== models.fed.position)
        await requireInLog(log, isAhead ? replica.head : models.fed);
      for await (const commit of log.read(isAhead ? models.fed : replica.head)) {
        if (this.#stopped) return;
        if (commit.end.position > replica.head.position) absorb(replica, commit);
        await feedInStep(models, commit);
      }
      this.failure = undefined;
    } catch (error) {
      this.failure = error as Error;
      throw error;
    }
  }
}
