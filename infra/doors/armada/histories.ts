import { create } from "@bufbuild/protobuf";
import type { Event } from "../../../gen/muster/v1/event_pb.js";
import { type Job, JobSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { applyToJob } from "../../../projections/job-fold.js";
import { eventsOfJob } from "../../../projections/queries/events.js";
import type { Views } from "../../../projections/views.js";

const MAX_REMEMBERED = 256;

/** A job as its events leave it, with what Armada tells of it and Muster's own view does not. */
export interface JobHistory {
  readonly job: Job;
  cancellation?: { readonly requestor: string; readonly reason: string } | undefined;
  /** When its latest event happened, a change of priority aside. */
  changeTime?: Event["time"];
  /** When an agent first accepted each run, by the run's id. */
  readonly acceptTimes: Map<string, Event["time"]>;
}

function advance(history: JobHistory, event: Event): JobHistory {
  applyToJob(history.job, event);
  const kind = event.area.case === "jobs" ? event.area.value.kind : undefined;
  if (kind?.case !== "jobReprioritized") history.changeTime = event.time;
  if (kind?.case === "jobSubmitted") history.cancellation = undefined;
  if (kind?.case === "jobCancelRequested")
    history.cancellation = { requestor: event.actor, reason: kind.value.reason };
  if (kind?.case === "podAccepted" && !history.acceptTimes.has(kind.value.runId)) {
    history.acceptTimes.set(kind.value.runId, event.time);
  }
  return history;
}

export function historyOf(events: readonly Event[]): JobHistory {
  return events.reduce(advance, { job: create(JobSchema), acceptTimes: new Map() });
}

/** The jobs that a stream has lately spoken of, so that an event seldom needs its job's past read again. */
export class Histories {
  readonly #recent = new Map<number, JobHistory>();

  constructor(private readonly views: Views) {}

  /** Call it for each of the job's events, in order. `job` is its row, the position of its first event. */
  after(job: number, position: number, event: Event): JobHistory {
    const known = this.#recent.get(job);
    const history = known
      ? advance(known, event)
      : historyOf(position === job ? [event] : eventsOfJob(this.views, job, position));
    this.#recent.delete(job);
    if (!history.job.endTime) this.#recent.set(job, history);
    const [oldest] = this.#recent.keys();
    if (oldest !== undefined && this.#recent.size > MAX_REMEMBERED) this.#recent.delete(oldest);
    return history;
  }
}
