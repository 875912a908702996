import { Counter, Histogram, type Registry } from "prom-client";
import { decodeTime } from "ulid";
import { type Entry, timeOf } from "../../../domain/entry.js";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import type { Core } from "../../engine/core.js";

const WAIT_BUCKETS = [0.1, 1, 10, 60, 300, 900, 3600, 14_400, 43_200, 86_400, 259_200];

/** Counts what this server commits while it is the writer, so the sum over replicas counts each event once. */
export function countJobEvents({ engine }: Core, registry: Registry): void {
  const registers = [registry];
  const counter = (name: string, help: string, ...labelNames: string[]): Counter =>
    new Counter({ name, help, labelNames, registers });
  const events = counter("muster_events_total", "Events committed.");
  const submitted = counter("muster_jobs_submitted_total", "Jobs submitted or retried.");
  const ended = counter("muster_jobs_ended_total", "Jobs that have ended, by state.", "state");
  const granted = counter("muster_leases_granted_total", "Runs placed on nodes.");
  const released = counter("muster_leases_ended_total", "Runs that have ended, by cause.", "cause");
  const notices = counter("muster_notices_total", "Notices that are closed, by result.", "result");
  for (const result of ["delivered", "dropped"]) notices.inc({ result }, 0);
  const waits = new Histogram({
    name: "muster_job_wait_seconds",
    help: "From a job's submission to the placing of its first run.",
    labelNames: ["queue"],
    buckets: WAIT_BUCKETS,
    registers,
  });
  // An alert on a rate sees nothing of a series that starts at its first increment.
  for (const state of ["succeeded", "failed", "cancelled", "handed_over"]) ended.inc({ state }, 0);
  for (const cause of ["succeeded", "lost", "preempted", "node_fault", "idle"]) released.inc({ cause }, 0);

  /** Only the state knows a job's queue. A job's id holds the time of its submission. */
  function observeWaits(firstLeases: ReadonlyMap<string, number>): Promise<void> {
    return engine.read(({ jobs }) => {
      for (const [jobId, leaseMs] of firstLeases) {
        const queue = jobs.byId.get(jobId)?.set.queue.config.name;
        if (queue) waits.observe({ queue }, Math.max(0, leaseMs - decodeTime(jobId.toUpperCase())) / 1000);
      }
    });
  }

  engine.on("commit", (entries: readonly Entry[]) => {
    const firstLeases = new Map<string, number>();
    let submissions = 0;
    for (const { event } of entries) {
      if (event.area.case !== "jobs") continue;
      const { jobId, kind } = event.area.value;
      if (kind.case === "jobSubmitted") submissions++;
      else if (kind.case === "noticeClosed")
        notices.inc({ result: kind.value.problem ? "dropped" : "delivered" });
      else if (kind.case === "jobEnded") ended.inc({ state: JobState[kind.value.state].toLowerCase() });
      else if (kind.case === "runEnded") {
        const { failure } = kind.value;
        released.inc({
          cause: failure ? (Cause[failure.cause]?.toLowerCase() ?? "unspecified") : "succeeded",
        });
      } else if (kind.case === "runLeased") {
        granted.inc();
        if (kind.value.attempt === 1) firstLeases.set(jobId, timeOf(event));
      }
    }
    events.inc(entries.length);
    submitted.inc(submissions);
    if (firstLeases.size > 0) observeWaits(firstLeases).catch(() => {});
  });
}
