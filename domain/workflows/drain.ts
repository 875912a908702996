import { Cause } from "../../gen/muster/v1/run_pb.js";
import type { Caller } from "../access/caller.js";
import { requireAdmin } from "../access/permissions.js";
import { capacityEvent } from "../capacity/decide.js";
import { nodeKey } from "../capacity/state.js";
import { type Decision, record } from "../decision.js";
import { stopRun } from "../jobs/steer.js";
import { checkLine, MAX_REASON_LENGTH } from "../text.js";
import { suspendHoldersOf } from "./reserving/endings.js";
import type { State } from "./state.js";

export interface Drain {
  readonly node: { readonly cluster: string; readonly name: string };
  readonly draining: boolean;
  readonly reason: string;
  readonly evict: boolean;
}

export function setDraining(
  state: State,
  caller: Caller,
  { node, draining, reason, evict }: Drain,
): Decision<void> {
  const { capacity, jobs } = state;
  requireAdmin(caller, "drain or undrain a node");
  checkLine(reason, "reason", MAX_REASON_LENGTH);
  const allocations = (evict && capacity.nodes.get(nodeKey(node))?.allocations) || [];
  const evicted = new Set([...allocations].flatMap(({ jobId }) => jobs.byId.get(jobId) ?? []));
  const message = `node ${node.name} was drained by ${caller.user}${reason && `: ${reason}`}`;
  return record([
    capacityEvent({ case: "nodeDrainSet", value: { node, draining, reason } }),
    ...[...evicted].flatMap((job) => stopRun(job, Cause.EVICTED, message) ?? []),
    ...(evict ? suspendHoldersOf(state, node, message) : []),
  ]);
}
