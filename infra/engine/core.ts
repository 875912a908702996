import type { Views } from "../../projections/views.js";
import type { Logger } from "../support/logger.js";
import { paced } from "../support/pacing.js";
import { Engine, type EngineSurroundings } from "./engine.js";
import type { Watermark } from "./watermark.js";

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

export type CreateEngine = (world: EngineSurroundings, address: string) => Engine;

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

export function pacedQueries({ query, views }: Core): Core["query"] {
  return async (read) => {
    await query(() => undefined);
    return paced(() => views.snapshot(read));
  };
}
