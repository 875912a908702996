import type { Rendezvous } from "../../gen/muster/v1/run_pb.js";
import { formatResources } from "../capacity/resources.js";
import type { Node } from "../capacity/state.js";
import { isReleased } from "../jobs/evolve-runs.js";
import { gangOf, type Job, membersOf, type RunPod } from "../jobs/state.js";
import type { State } from "./state.js";

/** Where a pod stands among the pods of its gang. */
interface Place {
  readonly hosts: string[];
  readonly nodes: string[];
  readonly localRank: number;
  readonly localSize: number;
}

interface OrderBase {
  readonly agentId: string;
  readonly ref: { readonly jobId: string; readonly runId: string; readonly pod: number };
}

export interface StartOrder extends OrderBase {
  readonly kind: "start";
  readonly node: string;
  readonly byAdmin: boolean;
  /** What the pod holds there, if that is more than its requests. */
  readonly holds: Record<string, string> | undefined;
  readonly devices: readonly string[] | undefined;
  readonly attempt: number;
  /** Set if it is no longer that of the job's spec. */
  readonly deadlineSeconds: number | undefined;
  readonly rank: number;
  readonly worldSize: number;
  readonly rendezvous: Rendezvous | undefined;
  readonly place: Place | undefined;
}

export interface StopOrder extends OrderBase {
  readonly kind: "stop";
  readonly reason: string;
  readonly mayRunAgain: boolean;
}

export interface DeadlineOrder extends OrderBase {
  readonly kind: "deadline";
  readonly deadlineSeconds: number;
}

/** What an agent must do for its pods to match the state. Sending one twice does no harm. */
export type Order = StartOrder | StopOrder | DeadlineOrder;

/** The place of each rank, by the gang's first member. Worked out once, however many ranks get an order. */
type Places = Map<Job, Place[]>;

function placesOf(members: readonly Job[]): Place[] {
  const nodes: Node[] = [];
  for (const { run } of members)
    for (const pod of run?.pods ?? []) nodes[(run?.firstRank ?? 0) + pod.pod] = pod.node;
  // A member that has already ended leaves a hole.
  const hosts = Array.from(nodes, (node) => node?.spec.host ?? "");
  const names = Array.from(nodes, (node) => node?.name ?? "");
  const sizes = new Map<Node, number>();
  const localRanks = nodes.map((node) => {
    const localRank = sizes.get(node) ?? 0;
    sizes.set(node, localRank + 1);
    return localRank;
  });
  return nodes.map((node, rank) => ({
    hosts,
    nodes: names,
    localRank: localRanks[rank] ?? 0,
    localSize: sizes.get(node) ?? 0,
  }));
}

function placeOf(known: Places, job: Job, rank: number): Place | undefined {
  const members = membersOf(job);
  const first = members[0] ?? job;
  const places = known.get(first) ?? placesOf(members);
  known.set(first, places);
  return places[rank];
}

function orderFor(
  { restore }: State,
  job: Job,
  { pod, node, phase, requests, devices }: RunPod,
  places: Places,
): Order[] {
  const { run } = job;
  if (!run || phase === "exited") return [];
  const [agentId, ref] = [node.agent.id, { jobId: job.id, runId: run.id, pod }];
  if (run.stopping)
    return [{ agentId, ref, kind: "stop", reason: run.failure?.message ?? "", mayRunAgain: !job.fate }];
  if (isReleased(job))
    return [{ agentId, ref, kind: "stop", reason: "its first pod has ended", mayRunAgain: false }];
  const rank = run.firstRank + pod;
  const { leaderStart } = gangOf(job) ?? run;
  // The other ranks need to be told where rank 0 is.
  if (job.fate || (rank > 0 && !leaderStart)) return [];
  const deadlineSeconds = job.shape.extended ? job.shape.demands[pod]?.deadlineSeconds : undefined;
  // It also follows a start, since the agent may have had that with the earlier deadline.
  const moved: Order[] = deadlineSeconds ? [{ agentId, ref, kind: "deadline", deadlineSeconds }] : [];
  if (phase !== "leased" || restore.heldAt) return moved;
  const { worldSize } = run;
  const rendezvous = leaderStart?.rendezvous;
  const place = worldSize > 1 ? placeOf(places, job, rank) : undefined;
  const terms = {
    node: node.name,
    holds: requests === job.shape.demands[pod]?.requests ? undefined : formatResources(requests),
    devices,
    byAdmin: job.shape.byAdmin,
    attempt: job.attempts,
    deadlineSeconds,
  };
  return [{ agentId, ref, kind: "start", ...terms, rank, worldSize, rendezvous, place }, ...moved];
}

export function ordersForJobs(state: State, jobIds: Iterable<string>): Order[] {
  const affected = new Set<Job>();
  for (const id of jobIds) {
    const job = state.jobs.byId.get(id);
    // The rest of a gang waits for its rank 0 alone. To repeat their orders for each member would be quadratic.
    if (job) for (const member of job.run?.firstRank === 0 ? membersOf(job) : [job]) affected.add(member);
  }
  const places: Places = new Map();
  return [...affected].flatMap(
    (job) => job.run?.pods.flatMap((pod) => orderFor(state, job, pod, places)) ?? [],
  );
}

export function ordersForAgent(state: State, agentId: string): Order[] {
  const { jobs, capacity } = state;
  const places: Places = new Map();
  return [...(capacity.agents.get(agentId)?.nodes ?? [])].flatMap((node) =>
    [...node.allocations].flatMap(({ jobId, pod: index }) => {
      const job = jobs.byId.get(jobId);
      const pod = job?.run?.pods[index];
      return job && pod ? orderFor(state, job, pod, places) : [];
    }),
  );
}
