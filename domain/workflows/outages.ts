// Takes devices and nodes out of service, and brings them back.
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { NodeName } from "../../gen/muster/v1/capacity_pb.js";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import { Cause, type PodExit } from "../../gen/muster/v1/run_pb.js";
import { capacityEvent } from "../capacity/decide.js";
import { deviceText, findDevice, WHOLE_NODE } from "../capacity/devices.js";
import { type Capacity, nodeKey } from "../capacity/state.js";
import type { Context, Draft } from "../decision.js";
import type { RunPod, Site } from "../jobs/state.js";
import { suspectsOf } from "../jobs/suspicion.js";
import type { State } from "./state.js";

/** A site that was set aside is tried again after this long. */
export const SET_ASIDE_MS = 30 * 60_000;
const MAX_EXCUSED = 10_000;

type Named = Pick<NodeName, "cluster" | "name">;

export function outageEnded({ cluster, name }: Named, device: string): Draft {
  return capacityEvent({ case: "outageSet", value: { node: { cluster, name }, device } });
}

/** A run there has lasted far longer than those that failed. */
function seemsToWork({ jobs }: State, { node, device, longestMs }: Site, nowMs: number): boolean {
  return [...node.allocations].some(({ jobId, pod: index, devices }) => {
    const pod = jobs.byId.get(jobId)?.run?.pods[index];
    const isThere = device === WHOLE_NODE || devices?.includes(device);
    return isThere && pod?.phase === "started" && nowMs - pod.startMs > 2 * longestMs + 1000;
  });
}

export function setSuspectsAside(state: State, { area }: Event, { nowMs }: Context): Draft[] {
  if (area.case !== "jobs" || area.value.kind.case !== "podExited") return [];
  const family = state.jobs.byId.get(area.value.jobId)?.run?.family;
  if (!family?.failing.size) return [];
  return suspectsOf(family).flatMap((site) => {
    const { node, device, failures, retried = [] } = site;
    const isThere = state.capacity.nodes.get(nodeKey(node)) === node;
    if (!isThere || node.outages?.has(device) || seemsToWork(state, site, nowMs)) return [];
    const reason = `${failures} runs in a row failed quickly on it, and the same jobs or their siblings succeeded elsewhere`;
    return capacityEvent({
      case: "outageSet",
      value: {
        node: { cluster: node.cluster, name: node.name },
        device,
        outage: { reason, untilTime: timestampFromMs(nowMs + SET_ASIDE_MS) },
        excusedJobIds: [...retried].slice(0, MAX_EXCUSED),
      },
    });
  });
}

/** A failure in a site that has been set aside is not the job's. */
export function withBlame({ node, devices = [] }: RunPod, exit: PodExit): PodExit {
  if (exit.cause !== Cause.EXIT_CODE || !node.outages) return exit;
  for (const id of [...devices, WHOLE_NODE]) {
    const outage = node.outages.get(id);
    if (!outage || outage.untilMs === Number.POSITIVE_INFINITY) continue;
    const device = findDevice(node.spec.devices, id);
    const site = `${device ? `${deviceText(device)} of ` : ""}node ${node.name}`;
    return { ...exit, cause: Cause.NODE_FAULT, message: `${exit.message}, and ${site} is set aside` };
  }
  return exit;
}

export function endOutages({ outages }: Capacity, nowMs: number): { events: Draft[]; nextMs: number } {
  const all = [...outages.values()].flatMap((each) => [...each]);
  return {
    events: all.flatMap(([device, { node, untilMs }]) => (untilMs <= nowMs ? outageEnded(node, device) : [])),
    nextMs: all.reduce(
      (next, [, { untilMs }]) => (untilMs > nowMs ? Math.min(next, untilMs) : next),
      Infinity,
    ),
  };
}
