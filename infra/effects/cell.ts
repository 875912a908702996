import type { Core } from "../engine/core.js";
import type { Log } from "../log/log.js";
import type { AgentHub } from "./agents/hub.js";
import type { CoordinatorHub } from "./coordination/hub.js";
import type { PayloadKeeper } from "./payload-keeper.js";
import type { Dispatchers } from "./tf-data/dispatcher.js";

/** All that the doors stand on. */
export interface Cell extends Core {
  readonly agents: AgentHub;
  readonly tfData: Dispatchers;
  readonly coordinators: CoordinatorHub;
  readonly payloads: PayloadKeeper;
  readonly log: Pick<Log, "batches">;
  /** It shows a past state, and no agent will ever connect. */
  readonly isPast?: true;
  /** Resolves if the cell has stopped for good. */
  readonly failed: Promise<Error>;
  /** Leaves the log open. */
  close(): Promise<void>;
}
