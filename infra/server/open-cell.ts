import { coordinatorTarget } from "../doors/coordination/target.js";
import { AgentHub } from "../effects/agents/hub.js";
import type { Cell } from "../effects/cell.js";
import { CoordinatorHub } from "../effects/coordination/hub.js";
import { keepReservationTime } from "../effects/reservation-clock.js";
import { createDispatchers } from "../effects/tf-data/dispatcher.js";
import { DEFAULT_TF_DATA_SETTINGS, type TfDataSettings } from "../effects/tf-data/settings.js";
import { afterRealTime } from "../engine/alarm.js";
import { type CreateEngine, createCore } from "../engine/core.js";
import { openReadModels, type ReadModels } from "../engine/read-models.js";
import { type SnapshotOptions, Snapshots } from "../engine/snapshots/snapshots.js";
import type { Election } from "../log/election.js";
import type { Log } from "../log/log.js";
import { idFactory } from "../support/ids.js";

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
  const coordinators = new CoordinatorHub(
    core,
    {
      listen: options.listenHost ?? "127.0.0.1",
      advertised: URL.canParse(options.address)
        ? new URL(options.address).hostname.replace(/^\[|\]$/g, "")
        : "",
    },
    (hub) => coordinatorTarget(core, hub),
  );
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
