// What owners are still to be told. A notice is folded from the job's own events, and stays until an event closes
// it, so none is lost with a server.
import type { JobEvent, JobSubmitted } from "../../gen/muster/v1/job_events_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import type { Notify } from "../../gen/muster/v1/spec_pb.js";
import { type Decision, record } from "../decision.js";
import { jobEvent } from "./events.js";

export interface Counts {
  jobs: number;
  succeeded: number;
  failed: number;
  cancelled: number;
}

/** A job, or a whole array, whose owner has asked for word. */
interface Watch {
  readonly key: string;
  readonly notify: Notify;
  readonly counts: Counts;
  readonly isArray: boolean;
  live: number;
  /** More of the array has yet to be admitted. */
  goesOn: boolean;
  hasStarted: boolean;
  wasIdle: boolean;
  firstFailedId: string | undefined;
}

export interface Notice {
  readonly id: string;
  readonly when: "start" | "end" | "fail" | "idle";
  /** Of an array, the first member that failed, or else the one that caused the notice. */
  readonly jobId: string;
  readonly recipient: string;
  readonly array: Counts | undefined;
  readonly warning: string;
  readonly sinceMs: number;
}

export interface Notices {
  readonly byJob: Map<string, Watch>;
  readonly byKey: Map<string, Watch>;
  /** Oldest first. */
  readonly open: Map<string, Notice>;
}

export function createNotices(): Notices {
  return { byJob: new Map(), byKey: new Map(), open: new Map() };
}

function watch({ byJob, byKey }: Notices, jobId: string, submitted: JobSubmitted): void {
  const { queue, jobSet, owner, spec } = submitted;
  if (!spec?.notify) return;
  const { notify, array } = spec;
  const key = array ? [queue, jobSet, owner, array.id].join("\0") : jobId;
  const found = byKey.get(key) ?? {
    ...{
      key,
      notify,
      isArray: !!array,
      live: 0,
      goesOn: false,
      hasStarted: false,
      wasIdle: false,
      firstFailedId: undefined,
    },
    counts: { jobs: 0, succeeded: 0, failed: 0, cancelled: 0 },
  };
  found.live++;
  found.goesOn = submitted.arrayGoesOn;
  found.counts.jobs++;
  byKey.set(key, found);
  byJob.set(jobId, found);
}

export function evolveNotices(notices: Notices, { jobId, kind }: JobEvent, nowMs: number): void {
  if (kind.case === "jobSubmitted") watch(notices, jobId, kind.value);
  else if (kind.case === "noticeClosed") notices.open.delete(kind.value.id);
  const found = notices.byJob.size > 0 && notices.byJob.get(jobId);
  if (!found) return;
  const { notify, counts } = found;
  const open = (when: Notice["when"], about = jobId, warning = ""): void => {
    const [id, array] = [`${jobId}-${when}-${nowMs}`, found.isArray ? { ...counts } : undefined];
    notices.open.set(id, {
      id,
      when,
      jobId: about,
      recipient: notify.recipient,
      array,
      warning,
      sinceMs: nowMs,
    });
  };
  if (kind.case === "podStarted" && !found.hasStarted) {
    found.hasStarted = true;
    if (notify.start) open("start");
  } else if (kind.case === "runIdleWarned" && !found.wasIdle) {
    found.wasIdle = true;
    open("idle", jobId, kind.value.message);
  } else if (kind.case === "jobEnded") {
    const { state } = kind.value;
    if (state === JobState.SUCCEEDED) counts.succeeded++;
    else if (state === JobState.CANCELLED) counts.cancelled++;
    else if (state === JobState.FAILED && counts.failed++ === 0) found.firstFailedId = jobId;
    notices.byJob.delete(jobId);
    if (--found.live > 0 || found.goesOn) return;
    notices.byKey.delete(found.key);
    if (counts.failed > 0 && (notify.fail || notify.end)) open("fail", found.firstFailedId);
    else if (notify.end) open("end");
  }
}

/** `problem` says why the notice was given up, or is "" if it was delivered. */
export function closeNotice({ open }: Notices, id: string, problem: string): Decision<void> {
  const notice = open.get(id);
  const value = { id, when: notice?.when, problem };
  return record(notice ? [jobEvent(notice.jobId, { case: "noticeClosed", value })] : []);
}
