import { coordinatorTarget } from "../doors/coordination/target.js";
import { AgentHub } from "../effects/agents/hub.js";
import { keepAlarms } from "../effects/alarms.js";
import type { Cell } from "../effects/cell.js";
import { CoordinatorHub } from "../effects/coordination/hub.js";
import { DEFAULT_KEEP_PAYLOADS_MS, PayloadKeeper } from "../effects/payload-keeper.js";
import { createDispatchers } from "../effects/tf-data/dispatcher.js";
import { DEFAULT_TF_DATA_SETTINGS, type TfDataSettings } from "../effects/tf-data/settings.js";
import { afterRealTime } from "../engine/alarm.js";
import { realClocks } from "../engine/clock.js";
import { type CreateEngine, createCore } from "../engine/core.js";
import { type OnProgress, withProgress } from "../engine/progress.js";
import { openReadModels, type ReadModels } from "../engine/read-models.js";
import { withRepairs } from "../engine/replay.js";
import { createReplica, type Replica } from "../engine/replica.js";
import { type SnapshotOptions, Snapshots } from "../engine/snapshots/snapshots.js";
import type { Election } from "../log/election.js";
import type { Log } from "../log/log.js";
import { Payloads } from "../log/payloads/payloads.js";
import { openChunks } from "../log/payloads/store.js";
import { holdIfRestored } from "../log/restored.js";
import { untilArrived } from "../operations/admit.js";
import { ignore } from "../support/async.js";
import { idFactory } from "../support/ids.js";

export interface CellOptions extends SnapshotOptions {
  readonly log: Log;
  /** For a log that several servers share. The cell closes it. */
  readonly election?: Election | undefined;
  /** Hears how far a long replay has come. */
  readonly onProgress?: (text: string) => void;
  readonly leaseTimeoutMs: number;
  /** How long a payload is kept after the last job that needs it has ended. */
  readonly keepPayloadsMs?: number | undefined;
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
  await holdIfRestored(options.log, options.dir);
  return withRepairs(options.log, options.dir, (log) => openRepaired({ ...options, log }));
}

/** For a log whose times have been repaired. A repair that is applied again would move them twice. */
export async function openRepaired(options: CellOptions): Promise<Cell> {
  const { log, logger, election } = options;
  const models = options.models ?? (await openReadModels(log, options.dir, logger));
  const snapshots = new Snapshots(options);
  let replica = createReplica();
  const restore = async (): Promise<Replica> => {
    replica = createReplica();
    replica = (await snapshots.restore()) ?? replica;
    return replica;
  };
  const clock = { ...realClocks(), newId: idFactory(), defer: setImmediate, after: afterRealTime };
  const core = createCore(
    { log, models, logger, election, restore, ...clock },
    options.address,
    options.createEngine,
  );
  const { engine } = core;
  const { keepPayloadsMs = DEFAULT_KEEP_PAYLOADS_MS } = options;
  const chunks = await openChunks(options.dir, options.kafka, keepPayloadsMs);
  const payloads = new PayloadKeeper(core, new Payloads(chunks), keepPayloadsMs);
  const agents = new AgentHub(core, options.leaseTimeoutMs, payloads.store);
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
  keepAlarms(engine);
  const tfData = createDispatchers(core, options.tfData ?? DEFAULT_TF_DATA_SETTINGS, options.dir);

  async function close(): Promise<void> {
    agents.close();
    await payloads.close();
    await tfData.close();
    await coordinators.close();
    await engine.close();
    await snapshots.close();
    await models.close();
  }

  const report: OnProgress = (text, isLine) => {
    options.onProgress?.(text);
    if (isLine) logger.warn(text);
  };
  try {
    await withProgress(
      log,
      () => Math.min(replica.head.position, models.projected.value),
      report,
      () => Promise.race([models.failed.then((error) => Promise.reject(error)), engine.start()]),
    );
    // Nobody is to see half of a submission that the last writer accepted. A full disk is reported elsewhere.
    if (engine.isWriter) await untilArrived(core, {}).catch(ignore);
  } catch (error) {
    await close();
    throw error;
  }
  payloads.start();
  snapshots.keepUpWith(() => engine.position);
  return {
    ...core,
    agents,
    coordinators,
    tfData,
    payloads,
    log,
    failed: Promise.race([engine.failed, models.failed]),
    close,
  };
}
