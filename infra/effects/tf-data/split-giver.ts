import { type Caller, inCall, SYSTEM } from "../../../domain/access/caller.js";
import { type Decision, record } from "../../../domain/decision.js";
import { numberedCall } from "../../../domain/tf-data/relay-calls.js";
import {
  confirmSplits,
  nextSplits,
  recoverSplits,
  type Split,
  type SplitRequest,
} from "../../../domain/tf-data/splits.js";
import { type Pool, type PoolName, poolKey, poolOf, type TfData } from "../../../domain/tf-data/state.js";
import type { Engine } from "../../engine/engine.js";
import { ignore } from "../../support/async.js";
import type { SentMark } from "./sent-mark.js";

const CONFIRM_MS = 1_000;
/** The most turns of the event loop that a call waits for others to join it. */
const GATHERING_TURNS = 5;

/** Calls with one request, which will share one event. */
interface Group {
  readonly caller: Caller;
  readonly pool: PoolName;
  readonly request: SplitRequest;
  /** Each relayed call's place, by its id. Undefined on the server's own port. */
  readonly places: Map<string, number> | undefined;
  count: number;
  readonly answers: Promise<readonly Split[]>;
  readonly settle: (answers: Promise<readonly Split[]>) => void;
}

const inEveryPool = ({ pools }: TfData, decide: (pool: Pool) => Decision<void>): Decision<void> =>
  record([...pools.values()].flatMap((pool) => decide(pool).events));

/** Gathers the calls for splits that arrive while the log is written, and decides them together. */
export class SplitGiver {
  #groups = new Map<string, Group>();
  #isBusy = false;
  #calls = 0;
  #recovered: Promise<void> = Promise.resolve();
  /** Undefined until the mark has been written in this term. */
  #term: number | undefined;
  #sentThrough = 0;
  #confirming: NodeJS.Timeout | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly mark: SentMark,
    allowLoss: boolean,
  ) {
    engine.on("ready", () => {
      this.#term = undefined;
      this.#recovered = engine
        .execute(SYSTEM, ({ tfData }) => {
          const sent = mark.read();
          this.#sentThrough = tfData.ids.lastRun;
          return inEveryPool(tfData, (pool) => recoverSplits(pool, sent, allowLoss));
        })
        .catch(ignore);
    });
  }

  /** `callId` is given by a relay, which may send the call again and then gets the same split. */
  async next(caller: Caller, pool: PoolName, request: SplitRequest, callId?: string): Promise<Split> {
    const key = `${request.iterationId} ${request.provider} ${request.repetition} ${!callId} ${poolKey(pool)}`;
    const group = this.#groups.get(key) ?? this.#open(key, caller, pool, request, callId !== undefined);
    this.#calls++;
    const place = group.places?.get(callId ?? "") ?? group.count++;
    group.places?.set(callId ?? "", place);
    return (await group.answers)[place];
  }

  async close(): Promise<void> {
    if (this.#confirming) await this.#confirm();
    this.mark.close();
  }

  #open(key: string, caller: Caller, pool: PoolName, request: SplitRequest, isRelayed: boolean): Group {
    let settle: Group["settle"] = ignore;
    const answers = new Promise<readonly Split[]>((resolve) => {
      settle = resolve;
    });
    const group = {
      caller,
      pool,
      request,
      places: isRelayed ? new Map() : undefined,
      count: 0,
      answers,
      settle,
    };
    this.#groups.set(key, group);
    if (!this.#isBusy) void this.#run();
    return group;
  }

  async #run(): Promise<void> {
    this.#isBusy = true;
    while (this.#groups.size > 0) {
      await this.#gather();
      // The mark is what a further crash would need, until the recovery is durable.
      await this.#recovered;
      const groups = [...this.#groups.values()];
      this.#groups = new Map();
      for (const group of groups) group.settle(this.#decide(group));
      await Promise.allSettled(groups.map(({ answers }) => answers));
    }
    this.#isBusy = false;
  }

  /** Takes in calls for as long as more have arrived, since a sync costs as much as thirty of them. It never idles. */
  async #gather(): Promise<void> {
    await new Promise(setImmediate);
    for (let turns = 1, seen = -1; turns < GATHERING_TURNS && seen !== this.#calls; turns++) {
      seen = this.#calls;
      await new Promise(setImmediate);
    }
  }

  async #decide({ caller, pool, request, places, count }: Group): Promise<readonly Split[]> {
    const relayed =
      places && [...places.keys()].map((id) => numberedCall(id) ?? { relay: `${id}/`, call: 1 });
    // The event answers many requests, so it names none.
    const { splits, lastRun } = await this.engine.execute(inCall(caller, ""), ({ tfData }) => {
      const sentThrough = this.#sentThrough;
      if (!relayed && this.#term !== tfData.ids.term) {
        this.mark.write({ through: sentThrough, exactIn: tfData.ids.term });
        this.#term = tfData.ids.term;
      }
      return nextSplits(poolOf(tfData, pool), request, relayed ? { relayed } : { count, sentThrough });
    });
    if (!relayed) this.#send(lastRun);
    return splits;
  }

  /** Call just before the replies are let go. They reach their sockets in a tick that is queued before the second here. */
  #send(lastRun: number): void {
    if (lastRun <= this.#sentThrough) return;
    this.mark.write({ through: this.#sentThrough });
    process.nextTick(process.nextTick, () => {
      this.#sentThrough = lastRun;
      this.#confirming ??= setTimeout(() => void this.#confirm(), CONFIRM_MS).unref();
      try {
        this.mark.write({ through: lastRun, exactIn: this.#term });
      } catch {
        // The mark still says that the run is being sent, which errs on the safe side.
      }
    });
  }

  async #confirm(): Promise<void> {
    clearTimeout(this.#confirming);
    this.#confirming = undefined;
    await this.engine
      .execute(SYSTEM, ({ tfData }) => inEveryPool(tfData, (pool) => confirmSplits(pool, this.#sentThrough)))
      .catch(ignore);
  }
}
