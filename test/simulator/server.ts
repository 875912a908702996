import { monotonicFactory } from "ulid";
import { Refusal } from "../../domain/refusal.js";
import type { Random } from "../../domain/workflows/testing/area.js";
import { PayloadKeeper } from "../../infra/effects/payload-keeper.js";
import type { Core } from "../../infra/engine/core.js";
import { createCore } from "../../infra/engine/core.js";
import type { ReadModels } from "../../infra/engine/read-models.js";
import type { Replica } from "../../infra/engine/replica.js";
import { decodeData } from "../../infra/engine/snapshots/codec.js";
import { Watermark } from "../../infra/engine/watermark.js";
import { Chain } from "../../infra/log/chain.js";
import { type Commit, LogUnavailable } from "../../infra/log/log.js";
import type { Logger } from "../../infra/support/logger.js";
import { progressOf } from "../../projections/database.js";
import type { Broker } from "./broker.js";
import { type Clock, Life } from "./clock.js";
import { Disk } from "./disk.js";
import type { Group } from "./group.js";
import type { PayloadShelf } from "./payloads.js";
import type { Weather } from "./weather.js";

export const EPOCH_MS = 1_800_000_000_000;
export const MAX_SKEW_MS = 5_000;
const KEEP_PAYLOADS_MS = 300;
/** The keeper's hour passes in 300 ms. */
const KEEPER_PACE = 12_000;

export type SimulatedCell = Core & { readonly payloads: PayloadKeeper | undefined };

export interface Setting {
  readonly random: Random;
  readonly clock: Clock;
  readonly weather: Weather;
  readonly broker: Broker;
  readonly group: Group;
  /** Only in the seeds that use payloads. */
  readonly shelf: PayloadShelf | undefined;
  /** Ends the simulation. */
  fail(error: unknown): void;
}

/** The real engine and read models, in a process that can be killed and frozen. */
export class Server {
  life!: Life;
  /** Undefined until it has started. */
  core: SimulatedCell | undefined;
  snapshot: Uint8Array | undefined;
  /** How wrong its machine's clock is for now, besides its skew. */
  stepMs = 0;
  /** Why its engine has stopped for good. */
  failure: Error | undefined;
  #disk = Disk.take();

  constructor(
    readonly address: string,
    private readonly setting: Setting,
  ) {}

  start({ withoutReadModels = false } = {}): void {
    const { random, clock, weather, broker, group, shelf, fail } = this.setting;
    if (withoutReadModels) {
      this.close();
      this.#disk = Disk.take();
    }
    this.stepMs = 0;
    const life = new Life(clock);
    const [ulid, skewMs] = [monotonicFactory(random.next), random.int(MAX_SKEW_MS)];
    const core = createCore(
      {
        log: new Chain(broker.storeFor(life), { random: random.next }),
        models: this.#readModels(life),
        election: group.electionFor(life),
        logger: this.#logger(),
        restore: async () => this.snapshot && (decodeData(this.snapshot) as Replica),
        now: () => EPOCH_MS + clock.nowMs + skewMs + this.stepMs,
        steady: () => clock.nowMs,
        newId: (nowMs) => ulid(nowMs).toLowerCase(),
        defer: (work) => life.after(0, work),
        after: life.after,
      },
      this.address,
    );
    const store = shelf?.reachedBy((serve, deletes) =>
      // Nothing fences out a late deletion, so many are late.
      broker.ask(life, serve, deletes && !weather.isCalm && random.chance(0.4)),
    );
    const keeperClock = { after: life.after, steady: () => clock.nowMs * KEEPER_PACE };
    const payloads = store && new PayloadKeeper(core, store, KEEP_PAYLOADS_MS, keeperClock);
    this.life = life;
    void core.engine.failed.then((error) => {
      this.failure = error;
      if (!broker.hasLostData) fail(error);
    });
    core.engine.start().then(
      () => {
        this.core = { ...core, payloads };
        payloads?.start();
      },
      (error) => {
        if (!(error instanceof LogUnavailable)) return fail(error);
        this.kill();
        clock.after(100, () => this.life === life && this.start());
      },
    );
  }

  kill(): void {
    this.life.isDead = true;
    this.core = undefined;
  }

  close(): void {
    this.#disk.giveBack();
  }

  /** The projector lags, and what it has not reached is lost with the process. */
  #readModels(life: Life): ReadModels {
    const { db, views } = this.#disk;
    const project = this.#disk.newProjector();
    const waiting: Commit[] = [];
    const models = {
      views,
      fed: progressOf(db),
      projected: new Watermark(views.position()),
      failed: new Promise<Error>(() => {}),
      feed: (commit: Commit) => {
        models.fed = commit.end;
        if (waiting.push(commit) > 1) return;
        life.after(5 * this.setting.weather.delayMs(), () => {
          project(waiting.splice(0));
          models.projected.raise(models.fed.position);
        });
      },
      close: async () => {},
    };
    return models;
  }

  /** The engine survives a throw in `evolve` or in a chore, and only logs it. Here that is a failure. */
  #logger(): Logger {
    const inspect = ({ err }: { err?: Error }): void => {
      const isExpected =
        err instanceof LogUnavailable || err instanceof Refusal || /^another /.test(`${err?.message}`);
      if (err && !isExpected && !this.setting.broker.hasLostData) this.setting.fail(err);
    };
    return { info: () => {}, warn: inspect, error: inspect } as unknown as Logger;
  }
}
