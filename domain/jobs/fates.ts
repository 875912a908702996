import { create } from "@bufbuild/protobuf";
import { Cause, type Failure, FailureSchema, JobState } from "../../gen/muster/v1/run_pb.js";
import { leaveHeap } from "./ready-heaps.js";
import type { Fate, Gang, Job, Jobs } from "./state.js";

/** Settles how a job will end. A chore ends it later, so that one event can doom thousands. */
export function doom(jobs: Jobs, job: Job, fate: Fate): void {
  if (job.fate || jobs.byId.get(job.id) !== job) return;
  job.fate = fate;
  leaveHeap(job);
  if (!job.run?.stopping) jobs.doomed.add(job);
}

/** A gang stops together. */
export function breakGang(jobs: Jobs, gang: Gang, culprit: Job, failure: Failure | undefined): void {
  if (gang.broken) return;
  gang.broken = true;
  gang.closed = true;
  const cancelled = failure?.cause === Cause.CANCELLED || failure?.cause === Cause.DEPENDENCY;
  const fate = {
    state: cancelled ? JobState.CANCELLED : JobState.FAILED,
    failure: create(FailureSchema, {
      cause: Cause.GANG,
      message: `job ${culprit.id} of its gang ${cancelled ? "was cancelled" : `failed: ${failure?.message}`}`,
    }),
  };
  for (const member of gang.members) if (member !== culprit) doom(jobs, member, fate);
}
