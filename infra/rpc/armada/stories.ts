import { create } from "@bufbuild/protobuf";
import type { Event } from "../../../gen/muster/v1/event_pb.js";
import { type Job, JobSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { tell } from "../../../projections/job-story.js";
import { eventsOfJob } from "../../../projections/queries/events.js";
import type { Views } from "../../../projections/views.js";

const MAX_REMEMBERED = 256;

/** A job as its events leave it, with what Armada tells of it and Muster's own view does not. */
export interface Story {
  readonly job: Job;
  cancellation?: { readonly requestor: string; readonly reason: string } | undefined;
  /** When its latest event happened, a change of priority aside. */
  changeTime?: Event["time"];
  /** When an agent first accepted each run, by the run's id. */
  readonly acceptTimes: Map<string, Event["time"]>;
}

function advance(story: Story, event: Event): Story {
  tell(story.job, event);
  const kind = event.area.case === "jobs" ? event.area.value.kind : undefined;
  if (kind?.case !== "jobReprioritized") story.changeTime = event.time;
  if (kind?.case === "jobSubmitted") story.cancellation = undefined;
  if (kind?.case === "jobCancelRequested")
    story.cancellation = { requestor: event.actor, reason: kind.value.reason };
  if (kind?.case === "podAccepted" && !story.acceptTimes.has(kind.value.runId)) {
    story.acceptTimes.set(kind.value.runId, event.time);
  }
  return story;
}

export function storyOf(events: readonly Event[]): Story {
  return events.reduce(advance, { job: create(JobSchema), acceptTimes: new Map() });
}

/** The jobs that a stream has lately spoken of, so that an event seldom needs its job's past read again. */
export class Stories {
  readonly #recent = new Map<number, Story>();

  constructor(private readonly views: Views) {}

  /** Call it for each of the job's events, in order. `job` is its row, the position of its first event. */
  after(job: number, position: number, event: Event): Story {
    const known = this.#recent.get(job);
    const story = known
      ? advance(known, event)
      : storyOf(position === job ? [event] : eventsOfJob(this.views, job, position));
    this.#recent.delete(job);
    if (!story.job.endTime) this.#recent.set(job, story);
    const [oldest] = this.#recent.keys();
    if (oldest !== undefined && this.#recent.size > MAX_REMEMBERED) this.#recent.delete(oldest);
    return story;
  }
}
