import type { Caller } from "../../domain/access/caller.js";
import type { Selection } from "../../domain/jobs/steer.js";
import { livePodsOf, signal } from "../../domain/jobs/steer-runs.js";
import { Refusal } from "../../domain/refusal.js";
import type { SignalJobsRequest } from "../../gen/muster/v1/job_service_pb.js";
import { SignalScope } from "../../gen/muster/v1/spec_pb.js";
import type { Cell } from "../effects/cell.js";
import { steerJobs } from "./steer.js";

/** Returns the ids of the jobs that were running. Refuses, after trying them all, if a pod did not get the signal. */
export async function signalJobs(
  cell: Cell,
  caller: Caller,
  selection: Selection,
  { signal: name, scope }: SignalJobsRequest,
): Promise<string[]> {
  const jobIds = await steerJobs(cell, caller, selection, signal(name));
  const targets = await cell.engine.read(({ jobs }) =>
    jobIds
      .flatMap((id) => jobs.byId.get(id) ?? [])
      .flatMap((job) =>
        livePodsOf(job)
          .filter(({ phase }) => phase === "started")
          .filter(({ pod }) => pod === 0 || scope !== SignalScope.MAIN || !job.shape.isAllocation)
          .map(({ node, pod }) => ({
            agentId: node.agent.id,
            node: node.name,
            ref: { jobId: job.id, runId: job.run?.id, pod },
          })),
      ),
  );
  const answers = await Promise.all(
    targets.map(({ agentId, ref }) => cell.agents.sessionOf(agentId)?.signal({ ref, signal: name, scope })),
  );
  const missed = answers.findIndex((answer) => answer?.error !== "");
  if (missed < 0) return jobIds;
  const why = answers[missed]?.error ?? "its agent did not answer, and may be away or too old";
  const { ref, node } = targets[missed] ?? {};
  throw new Refusal("wrong-state", `job ${ref?.jobId} may not have got ${name} on node ${node}: ${why}`);
}
