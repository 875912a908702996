import type { Views } from "../projections/views.js";
import { CoordinatorHub } from "./coordination/hub.js";
import { AgentHub } from "./effects/agent-hub.js";
import { keepReservationTime } from "./effects/reservation-clock.js";
import { afterRealTime } from "./engine/alarm.js";
import type { Election } from "./engine/election.js";
import { Engine, type EngineSurroundings } from "./engine/engine.js";
import { openReadModels, type ReadModels } from "./engine/read-models.js";
import { type SnapshotOptions, Snapshots } from "./engine/snapshots/snapshots.js";
import type { Watermark } from "./engine/watermark.js";
import { idFactory } from "./ids.js";
import type { Log } from "./log/log.js";
import type { Logger } from "./logger.js";
import { createDispatchers, type Dispatchers } from "./tf-data/dispatcher.js";
import { DEFAULT_TF_DATA_SETTINGS, type TfDataSettings } from "./tf-data/settings.js";

/** The engine and the read models of one log. */
export interface Core {
  readonly engine: Engine;
  /** As far as `projected`, which may be behind the log. A handler uses `query`. */
  readonly views: Views;
  readonly projected: Watermark;
  readonly logger: Logger;
  /** Reads the read models once they hold every write that was acknowledged before this call. */
  query<Result>(read: (views: Views) => Result): Promise<Result>;
}

/** All that the doors stand on. */
export interface Cell extends Core {
  readonly agents: AgentHub;
  readonly tfData: Dispatchers;
  readonly coordinators: CoordinatorHub;
  readonly log: Pick<Log, "batches">;
  /** It shows a past state, and no agent will ever connect. */
  readonly isPast?: true;
  /** Resolves if the cell has stopped for good. */
  readonly failed: Promise<Error>;
  /** Leaves the log open. */
  close(): Promise<void>;
}

export interface CellOptions extends SnapshotOptions {
  readonly log: Log;
  /** For a log that several servers share. The cell closes it. */
  readonly election?: Election | undefined;
  readonly leaseTimeoutMs: number;
  readonly tfData?: TfDataSettings | undefined;
  /** Where other servers reach this one, as a URL. */
  readonly address: string;
  /** Where coordinators' own ports listen. By default, on loopback. */
  readonly listenHost?: string;
  /** By default those in `dir`. */
  readonly models?: ReadModels;
  /** For a cell whose engine is not the ordinary one. */
  readonly createEngine?: CreateEngine;
}

type CreateEngine = (world: EngineSurroundings, address: string) => Engine;

/** Its engine has yet to be started. */
export function createCore(world: EngineSurroundings, address: string, createEngine?: CreateEngine): Core {
  const { models, logger } = world;
  const { views, projected } = models;
  const engine = createEngine?.(world, address) ?? new Engine(world, address);
  const query: Core["query"] = async (read) => {
    await projected.reach(await engine.horizon());
    return views.snapshot(read);
  };
  return { engine, views, projected, logger, query };
}

export async function openCell(options: CellOptions): Promise<Cell> {
  const { log, logger, election } = options;
  const models = options.models ?? (await openReadModels(log, options.dir, logger));
  const snapshots = new Snapshots(options);
  const clock = { now: Date.now, newId: idFactory(), defer: setImmediate, after: afterRealTime };
  const core = createCore(
    { log, models, logger, election, restore: snapshots.restore, ...clock },
    options.address,
    options.createEngine,
  );
  const { engine } = core;
  const agents = new AgentHub(core, options.leaseTimeoutMs);
  const coordinators = new CoordinatorHub(core, {
    listen: options.listenHost ?? "127.0.0.1",
    advertised: URL.canParse(options.address)
      ? new URL(options.address).hostname.replace(/^\[|\]$/g, "")
      : "",
  });
  keepReservationTime(engine);
  const tfData = createDispatchers(core, options.tfData ?? DEFAULT_TF_DATA_SETTINGS);

  async function close(): Promise<void> {
    agents.close();
    tfData.close();
    await coordinators.close();
    await engine.close();
    await snapshots.close();
    await models.close();
  }

  try {
    await Promise.race([models.failed.then((error) => Promise.reject(error)), engine.start()]);
  } catch (error) {
    await close();
    throw error;
  }
  snapshots.keepUpWith(() => engine.position);
  return {
    ...core,
    agents,
    coordinators,
    tfData,
    log,
    failed: Promise.race([engine.failed, models.failed]),
    close,
  };
}
