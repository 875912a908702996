import { create } from "@bufbuild/protobuf";
import {
  type JobDetails,
  type JobDetailsRequest,
  JobDetailsSchema,
  type JobRunDetails,
  JobRunDetailsSchema,
} from "../../../../gen/armada/query_pb.js";
import type { Run } from "../../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../../gen/muster/v1/run_pb.js";
import type { JobHistory } from "../histories.js";
import { jobStateOf, runStateOf } from "./state.js";
import { namespaceOf, toArmadaJob } from "./submitted-job.js";

export function toRunDetails({ job, acceptTimes }: JobHistory, run: Run): JobRunDetails {
  const node = run.pods[0]?.node;
  return create(JobRunDetailsSchema, {
    runId: run.id,
    jobId: job.id,
    state: runStateOf(run),
    cluster: node?.cluster,
    node: node?.name,
    leasedTs: run.leaseTime,
    pendingTs: acceptTimes.get(run.id),
    startedTs: run.startTime,
    finishedTs: run.endTime,
    ingressAddresses: Object.fromEntries(
      run.pods.flatMap(({ start }) => Object.entries(start?.addresses ?? {})),
    ),
  });
}

export function toJobDetails(
  history: JobHistory,
  { expandJobSpec, expandJobRun }: JobDetailsRequest,
): JobDetails {
  const { job, cancellation } = history;
  const isCancelled = job.state === JobState.CANCELLED;
  return create(JobDetailsSchema, {
    jobId: job.id,
    queue: job.queue,
    jobset: job.jobSet,
    namespace: namespaceOf(job),
    state: jobStateOf(job),
    submittedTs: job.submitTime,
    cancelTs: isCancelled ? job.endTime : undefined,
    cancelReason: cancellation?.reason ?? (isCancelled ? job.failure?.message : undefined),
    cancelUser: cancellation?.requestor,
    lastTransitionTs: history.changeTime,
    latestRunId: job.runs.at(-1)?.id,
    jobSpec: expandJobSpec ? toArmadaJob(job) : undefined,
    jobRuns: expandJobRun ? job.runs.map((run) => toRunDetails(history, run)) : [],
  });
}
