// What becomes of runs whose node is gone or out of contact. A run on a silent node may be alive.

import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { NodeName } from "../../gen/muster/v1/capacity_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { type JobSpec, Requeue } from "../../gen/muster/v1/spec_pb.js";
import type { Caller } from "../access/caller.js";
import { requireAdmin } from "../access/permissions.js";
import { capacityEvent, recordHearings } from "../capacity/decide.js";
import { type Node, nodeKey } from "../capacity/state.js";
import { type Context, type Decision, type Draft, record } from "../decision.js";
import { getsAnotherRun } from "../jobs/settle.js";
import type { Job } from "../jobs/state.js";
import { writeOff } from "../jobs/steer-runs.js";
import { quoted, Refusal } from "../refusal.js";
import { checkLine, MAX_REASON_LENGTH } from "../text.js";
import type { State } from "./state.js";

type Named = Pick<NodeName, "cluster" | "name">;

export function podsOn({ jobs }: State, { allocations }: Node): { job: Job; pod: number }[] {
  return [...allocations].flatMap(({ jobId, pod }) => {
    const job = jobs.byId.get(jobId);
    return job ? { job, pod } : [];
  });
}

function removal({ cluster, name }: Named, reason: string, lastHeardMs?: number): Draft {
  const lost = lastHeardMs !== undefined;
  const lastHeardTime = lost ? timestampFromMs(lastHeardMs) : undefined;
  return capacityEvent({
    case: "nodeRemoved",
    value: { node: { cluster, name }, lost, reason, lastHeardTime },
  });
}

/** For a node whose pods are known to be gone. */
export function takeAway(state: State, node: Node, reason: string, cause = Cause.EVICTED): Draft[] {
  const exit = { cause, message: `node ${node.name} left: ${reason}` };
  return [...podsOn(state, node).map(({ job, pod }) => writeOff(job, pod, exit)), removal(node, reason)];
}

/** Its owner has said that the job may start again while an earlier run may still be alive. */
export function mayRunTwice({ requeue, retries }: Pick<JobSpec, "requeue" | "retries">): boolean {
  return requeue === Requeue.ALWAYS || (retries > 0 && requeue !== Requeue.NEVER);
}

/** What decides whether a job whose run is out of contact starts again by itself. */
export type Prospect = "not-allowed" | "no-run-left" | "most-are-silent" | "after-lease";

export function prospectOf({ jobs, capacity }: State, jobId: string): Prospect {
  const job = jobs.byId.get(jobId);
  if (!job || !mayRunTwice(job.shape)) return "not-allowed";
  if (!getsAnotherRun(job, Cause.LOST)) return "no-run-left";
  const silent = [...capacity.agents.values()].filter(({ heard }) => !heard).length;
  return 2 * silent > capacity.agents.size ? "most-are-silent" : "after-lease";
}

/**
 * Gives up the runs of an agent that has been silent for a lease, where no second copy can come of it that the
 * job's owner has not allowed. A node with no other run is lost; the rest stay, and so do their runs.
 * While most agents are silent the fault is more likely the server's, and only cancelled jobs are given up.
 */
export function expireLease(
  state: State,
  { nowMs }: Context,
  agentId: string,
  lastHeardMs: number,
  mostAreSilent = false,
): Decision<void> {
  const reason = `its agent was not heard for ${Math.round((nowMs - lastHeardMs) / 1000)} s`;
  const mayGo = ({ job }: { job: Job }): boolean =>
    job.fate?.state === JobState.CANCELLED ||
    (!mostAreSilent && mayRunTwice(job.shape) && getsAnotherRun(job, Cause.LOST));
  const events = [...(state.capacity.agents.get(agentId)?.nodes ?? [])].flatMap((node) => {
    const pods = podsOn(state, node);
    // A reservation's own job on a host never runs again, and goes with its node.
    const isLost =
      !mostAreSilent && pods.every((each) => mayGo(each) || state.reservations.byHostJob.has(each.job.id));
    const exit = { cause: Cause.LOST, message: `node ${node.name} was lost: ${reason}`, unconfirmed: true };
    const exits = (isLost ? pods : pods.filter(mayGo)).map(({ job, pod }) => writeOff(job, pod, exit));
    return isLost ? [...exits, removal(node, reason, lastHeardMs)] : exits;
  });
  return record([...recordHearings(state.capacity, [{ agentId, heard: false, lastHeardMs }]), ...events]);
}

/** An admin vouches that a machine is dead. It may already have been lost. */
export function removeNode(state: State, caller: Caller, named: Named, reason: string): Decision<void> {
  requireAdmin(caller, "remove a node");
  checkLine(reason, "reason", MAX_REASON_LENGTH);
  const node = state.capacity.nodes.get(nodeKey(named));
  if (node?.agent.heard) {
    throw new Refusal(
      "wrong-state",
      `node ${quoted(named.name)} is in contact; drain it and stop its agent, and then remove it`,
    );
  }
  const why = `removed by ${caller.user}${reason && `: ${reason}`}`;
  return record(node ? takeAway(state, node, why, Cause.LOST) : [removal(named, why)]);
}
