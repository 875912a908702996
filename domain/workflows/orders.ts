import type { Rendezvous } from "../../gen/muster/v1/run_pb.js";
import { gangOf, type Job, membersOf, type RunPod } from "../jobs/state.js";
import type { State } from "./state.js";

interface OrderBase {
  readonly agentId: string;
  readonly ref: { readonly jobId: string; readonly runId: string; readonly pod: number };
}

export interface StartOrder extends OrderBase {
  readonly kind: "start";
  readonly node: string;
  readonly attempt: number;
  readonly rank: number;
  readonly worldSize: number;
  readonly rendezvous: Rendezvous | undefined;
}

export interface StopOrder extends OrderBase {
  readonly kind: "stop";
  readonly reason: string;
}

/** What an agent must do for its pods to match the state. Sending one twice does no harm. */
export type Order = StartOrder | StopOrder;

function orderFor(job: Job, { pod, node, phase }: RunPod): Order[] {
  const { run } = job;
  if (!run || phase === "exited") return [];
  const [agentId, ref] = [node.agent.id, { jobId: job.id, runId: run.id, pod }];
  if (run.stopping) return [{ agentId, ref, kind: "stop", reason: run.failure?.message ?? "" }];
  const rank = run.firstRank + pod;
  const { leaderStart } = gangOf(job) ?? run;
  // The other ranks need to be told where rank 0 is.
  if (phase !== "leased" || job.fate || (rank > 0 && !leaderStart)) return [];
  const { worldSize } = run;
  const rendezvous = leaderStart?.rendezvous;
  return [
    { agentId, ref, kind: "start", node: node.name, attempt: job.attempts, rank, worldSize, rendezvous },
  ];
}

export function ordersForJobs({ jobs }: State, jobIds: Iterable<string>): Order[] {
  const affected = new Set<Job>();
  for (const id of jobIds) {
    const job = jobs.byId.get(id);
    if (job && !affected.has(job)) for (const member of membersOf(job)) affected.add(member);
  }
  return [...affected].flatMap((job) => job.run?.pods.flatMap((pod) => orderFor(job, pod)) ?? []);
}

export function ordersForAgent({ jobs, capacity }: State, agentId: string): Order[] {
  return [...(capacity.agents.get(agentId)?.nodes ?? [])].flatMap((node) =>
    [...node.allocations].flatMap(({ jobId, pod: index }) => {
      const job = jobs.byId.get(jobId);
      const pod = job?.run?.pods[index];
      return job && pod ? orderFor(job, pod) : [];
    }),
  );
}
