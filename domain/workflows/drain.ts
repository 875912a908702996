import { Cause } from "../../gen/muster/v1/run_pb.js";
import type { Caller } from "../access/caller.js";
import { requireAdmin } from "../access/permissions.js";
import { capacityEvent } from "../capacity/decide.js";
import { deviceText, findDevice, WHOLE_NODE } from "../capacity/devices.js";
import { nodeKey } from "../capacity/state.js";
import { type Decision, type Draft, record } from "../decision.js";
import { stopRun } from "../jobs/steer.js";
import { quoted, Refusal } from "../refusal.js";
import { checkLine, MAX_REASON_LENGTH } from "../text.js";
import { outageEnded } from "./outages.js";
import { suspendHoldersOf } from "./reserving/endings.js";
import type { State } from "./state.js";

export interface Drain {
  readonly node: { readonly cluster: string; readonly name: string };
  readonly draining: boolean;
  readonly reason: string;
  readonly evict: boolean;
  /** Only this device, by its index or id. */
  readonly gpu?: string;
}

function drainDevice(
  { capacity, jobs }: State,
  caller: Caller,
  { node, draining, reason, evict, gpu = "" }: Drain,
): Draft[] {
  const { spec, allocations = [] } = capacity.nodes.get(nodeKey(node)) ?? {};
  const devices = spec?.devices ?? [];
  const device = findDevice(devices, gpu);
  if (!device) {
    const has = spec
      ? `it has ${devices.map(({ index }) => index).join(", ") || "none that Muster assigns"}`
      : "the node has gone";
    throw new Refusal("not-found", `node ${quoted(node.name)} has no GPU ${quoted(gpu)}: ${has}`);
  }
  if (!draining) return [outageEnded(node, device.id)];
  const why = `drained by ${caller.user}${reason && `: ${reason}`}`;
  const holder = [...allocations].find((pod) =>
    pod.devices?.some((name) => findDevice(devices, name) === device),
  );
  const job = evict && holder && jobs.byId.get(holder.jobId);
  const stop = job && stopRun(job, Cause.EVICTED, `${deviceText(device)} of node ${node.name} was ${why}`);
  const outage = capacityEvent({
    case: "outageSet",
    value: { node, device: device.id, outage: { reason: why } },
  });
  return stop ? [outage, stop] : [outage];
}

export function setDraining(state: State, caller: Caller, drain: Drain): Decision<void> {
  const { capacity, jobs } = state;
  const { node, draining, reason, evict } = drain;
  requireAdmin(caller, "drain or undrain a node");
  checkLine(reason, "reason", MAX_REASON_LENGTH);
  if (drain.gpu) return record(drainDevice(state, caller, drain));
  const isBack = !draining && capacity.outages.get(nodeKey(node))?.has(WHOLE_NODE);
  const allocations = (evict && capacity.nodes.get(nodeKey(node))?.allocations) || [];
  const evicted = new Set([...allocations].flatMap(({ jobId }) => jobs.byId.get(jobId) ?? []));
  const message = `node ${node.name} was drained by ${caller.user}${reason && `: ${reason}`}`;
  return record([
    capacityEvent({ case: "nodeDrainSet", value: { node, draining, reason } }),
    ...(isBack ? [outageEnded(node, WHOLE_NODE)] : []),
    ...[...evicted].flatMap((job) => stopRun(job, Cause.EVICTED, message) ?? []),
    ...(evict ? suspendHoldersOf(state, node, message) : []),
  ]);
}
