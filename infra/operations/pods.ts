// What pods hold and use: the idlest of the cell, those of some nodes, and one pod over its run.

import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { Caller } from "../../domain/access/caller.js";
import { findDevice } from "../../domain/capacity/devices.js";
import { formatResources } from "../../domain/capacity/resources.js";
import { nodeKey } from "../../domain/capacity/state.js";
import { invalid } from "../../domain/refusal.js";
import type { Device } from "../../gen/muster/v1/capacity_pb.js";
import type { JobEvent } from "../../gen/muster/v1/job_events_pb.js";
import {
  type GetUseHistoryRequest,
  type ListEndedPodsRequest,
  type ListPodsRequest,
  type RunningPod,
  RunningPodSchema,
  type TopRequest,
  type UsePoint,
} from "../../gen/muster/v1/usage_service_pb.js";
import { type Allocation, allocationsAt, endedAllocationsOn } from "../../projections/queries/allocations.js";
import { eventAt } from "../../projections/queries/events.js";
import { isVisible } from "../../projections/queries/job-list.js";
import { readJob, submissionsOf } from "../../projections/queries/jobs.js";
import { positionOf } from "../../projections/queries/moments.js";
import { agentOfNode, nodeAt } from "../../projections/queries/nodes.js";
import { requireKnownQueue } from "../../projections/queries/queues.js";
import type { Views } from "../../projections/views.js";
import type { SampledPod } from "../effects/agents/uses.js";
import type { Cell } from "../effects/cell.js";
import { paced, pacedMap } from "../support/pacing.js";
import { positionBefore } from "./paging.js";
import { visibleTo, watchableJob } from "./visibility.js";

const MAX_TOP_PODS = 1_000;
const MAX_NODES = 200;
const ENDED_PAGE_PODS = 25;
const NAMED_PER_STEP = 200;

function indexesOf(devices: readonly Device[], names: readonly string[] = []): string[] {
  return names.map((name) => findDevice(devices, name)?.index ?? name);
}

function presentPod({ job, pod: { node, requests, devices, startMs }, use }: SampledPod): RunningPod {
  return create(RunningPodSchema, {
    ...{ jobId: job.id, queue: job.set.queue.config.name, owner: job.shape.owner, use },
    node: { cluster: node.cluster, name: node.name },
    holds: formatResources(requests),
    gpus: indexesOf(node.spec.devices, devices),
    startTime: timestampFromMs(startMs),
  });
}

function jobEventAt(views: Views, position: number): JobEvent["kind"] | undefined {
  const area = eventAt(views, position)?.area;
  return area?.case === "jobs" ? area.value.kind : undefined;
}

function pastPod(views: Views, held: Allocation): RunningPod {
  const node = { cluster: held.cluster, name: held.node };
  const lease = jobEventAt(views, held.fromPosition);
  const ids = lease?.case === "runLeased" ? lease.value.devices[held.pod]?.ids : undefined;
  return create(RunningPodSchema, {
    ...{ jobId: held.id, queue: held.queue, owner: held.owner, node },
    holds: JSON.parse(held.requests),
    gpus: ids && indexesOf(nodeAt(views, node, held.fromPosition)?.spec?.devices ?? [], ids),
    startTime: timestampFromMs(held.fromMs),
  });
}

/** Adds the names of the jobs that the caller may watch, and takes from the others all that tells of their jobs. */
function shownTo(views: Views, caller: Caller, pods: readonly RunningPod[]): RunningPod[] {
  const visible = visibleTo(views, caller);
  const submissions = submissionsOf(views, new Set(pods.map(({ jobId }) => jobId)));
  return pods.map((pod) => {
    const { node, holds, gpus, startTime, endTime } = pod;
    if (!isVisible(visible, pod)) return create(RunningPodSchema, { node, holds, gpus, startTime, endTime });
    const { number = 0, spec } = submissions.get(pod.jobId) ?? {};
    return { ...pod, number, name: spec?.name ?? "", arrayIndex: spec?.array?.index };
  });
}

async function shownInSteps(
  { query, views }: Cell,
  caller: Caller,
  pods: readonly RunningPod[],
): Promise<RunningPod[]> {
  await query(() => undefined);
  const shown: RunningPod[] = [];
  while (shown.length < pods.length)
    shown.push(
      ...(await paced(() => shownTo(views, caller, pods.slice(shown.length, shown.length + NAMED_PER_STEP)))),
    );
  return shown;
}

export async function top(cell: Cell, caller: Caller, wanted: TopRequest): Promise<RunningPod[]> {
  const visible = await cell.query((views) => {
    requireKnownQueue(views, wanted.queue);
    return visibleTo(views, caller);
  });
  const isWanted = (queue: string, owner: string): boolean =>
    [queue, ""].includes(wanted.queue) &&
    [owner, ""].includes(wanted.owner) &&
    isVisible(visible, { queue, owner });
  const pods = await cell.engine.read((state) =>
    [...cell.agents.uses.running(state)]
      .filter(({ job }) => isWanted(job.set.queue.config.name, job.shape.owner))
      .sort(
        (a, b) =>
          (b.use?.idleSeconds ?? 0) - (a.use?.idleSeconds ?? 0) ||
          (b.pod.devices?.length ?? 0) - (a.pod.devices?.length ?? 0) ||
          a.job.sequence - b.job.sequence,
      )
      .slice(0, MAX_TOP_PODS)
      .map(presentPod),
  );
  return shownInSteps(cell, caller, pods);
}

async function pastPods({ query, views }: Cell, { nodes, at }: ListPodsRequest): Promise<RunningPod[]> {
  const keys = new Set(nodes.map(nodeKey));
  const held = await query(() =>
    allocationsAt(views, positionOf(views, at), nodes.length === 1 ? nodes[0]?.name : ""),
  );
  return pacedMap(
    held.filter(({ cluster, node }) => keys.has(nodeKey({ cluster, name: node }))),
    (each) => pastPod(views, each),
  );
}

export async function listPods(cell: Cell, caller: Caller, request: ListPodsRequest): Promise<RunningPod[]> {
  if (request.nodes.length > MAX_NODES)
    throw invalid("nodes", `${request.nodes.length} are too many; the limit is ${MAX_NODES}`);
  const pods = await (request.at
    ? pastPods(cell, request)
    : cell.engine.read((state) => {
        const nodes = new Set(request.nodes.flatMap((node) => state.capacity.nodes.get(nodeKey(node)) ?? []));
        return [...cell.agents.uses.running(state, nodes)].map(presentPod);
      }));
  return shownInSteps(cell, caller, pods);
}

export function listEndedPods(
  views: Views,
  caller: Caller,
  { node, at, pageToken }: ListEndedPodsRequest,
): { pods: RunningPod[]; nextPageToken: string } {
  if (!node) throw invalid("node", "is required");
  const position = positionOf(views, at);
  const before = Math.min(positionBefore(pageToken), position + 1);
  const page = endedAllocationsOn(views, node, { before, at: position, least: ENDED_PAGE_PODS });
  const pods = page.map((held) => {
    const end = jobEventAt(views, held.toPosition ?? 0);
    const exit = end?.case === "podExited" ? end.value.exit : undefined;
    return {
      ...pastPod(views, held),
      endTime: timestampFromMs(held.toMs ?? 0),
      exit: exit && { ...exit, outputTail: "" },
    };
  });
  const last = page.at(-1)?.fromPosition ?? 0;
  const hasMore = endedAllocationsOn(views, node, { before: last, at: position, least: 1 }).length > 0;
  return { pods: shownTo(views, caller, pods), nextPageToken: hasMore ? String(last) : "" };
}

export function useHistory(
  cell: Cell,
  caller: Caller,
  { jobId, attempt, pod }: GetUseHistoryRequest,
): Promise<UsePoint[]> {
  return cell.query((views) => {
    const { runs } = readJob(views, watchableJob(views, caller, jobId));
    const run = attempt ? runs.find((each) => each.attempt === attempt) : runs.at(-1);
    const node = run?.pods[pod]?.node;
    const agentId = node && agentOfNode(views, node.cluster, node.name);
    return run && agentId ? cell.agents.uses.historyOf(agentId, run.id, pod) : [];
  });
}
