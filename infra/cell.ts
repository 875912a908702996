import { monotonicFactory } from "ulid";
import type { Views } from "../projections/views.js";
import { AgentHub } from "./effects/agent-hub.js";
import { Engine } from "./engine/engine.js";
import { openReadModels, type ReadModels } from "./engine/read-models.js";
import type { Watermark } from "./engine/watermark.js";
import type { Log } from "./log/log.js";
import type { Logger } from "./logger.js";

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
  /** Resolves if the cell has stopped for good. */
  readonly failed: Promise<Error>;
  /** Leaves the log open. */
  close(): Promise<void>;
}

export interface CellOptions {
  readonly log: Log;
  readonly dir: string;
  readonly logger: Logger;
  readonly leaseTimeoutMs: number;
  /** Where other servers reach this one, as a URL. */
  readonly address: string;
  /** By default those in `dir`. */
  readonly models?: ReadModels;
}

export async function openCell(options: CellOptions): Promise<Cell> {
  const { log, logger } = options;
  const models = options.models ?? (await openReadModels(log, options.dir, logger));
  const { views, projected } = models;
  const ulid = monotonicFactory();
  const newId = (nowMs: number): string => ulid(nowMs).toLowerCase();
  const engine = new Engine(
    { log, models, logger, now: Date.now, newId, defer: setImmediate },
    options.address,
  );
  const query: Core["query"] = async (read) => {
    await engine.read(() => undefined);
    await projected.reach(engine.position);
    return views.snapshot(read);
  };
  const core: Core = { engine, views, projected, logger, query };
  const agents = new AgentHub(core, options.leaseTimeoutMs);

  async function close(): Promise<void> {
    agents.close();
    await engine.close();
    await models.close();
  }

  try {
    await Promise.race([models.failed.then((error) => Promise.reject(error)), engine.start()]);
  } catch (error) {
    await close();
    throw error;
  }
  return { ...core, agents, failed: Promise.race([engine.failed, models.failed]), close };
}
