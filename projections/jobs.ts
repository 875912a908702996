import type { JobEvent } from "../gen/muster/v1/job_events_pb.js";
import { JobState } from "../gen/muster/v1/run_pb.js";
import type { Projection } from "./projection.js";
import { Recent } from "./recent.js";
import { isAnchoredAtJob, levelOf, SPANS_SCHEMA } from "./spans.js";

export function stateAfter(state: JobState, kind: JobEvent["kind"]): JobState {
  switch (kind.case) {
    case "jobSubmitted":
      return JobState.QUEUED;
    case "runLeased":
      return JobState.LEASED;
    case "podStarted":
      return state === JobState.LEASED ? JobState.RUNNING : state;
    case "runStopRequested":
      return JobState.STOPPING;
    case "runEnded":
      return kind.value.requeued ? JobState.QUEUED : state;
    case "jobEnded":
      return kind.value.state;
    default:
      return state;
  }
}

/** A condition on `jobs`, with an index. */
export const UNSUCCESSFUL = `state > ${JobState.SUCCEEDED}`;

const NEXT_NUMBER = "(SELECT max(last, (SELECT coalesce(max(number), 0) FROM jobs)) + 1 FROM taken_numbers)";

interface Row {
  readonly job: number;
  readonly jobSet: number;
  readonly state: JobState;
  readonly queue: string;
  readonly since: number;
}

/**
 * An index of jobs; `job` is the position of the first submission, and `since` that of the last change of
 * state. All else about a job, now or earlier, is folded from its events, whose rows hold each past state.
 */
export const jobsProjection: Projection = {
  schema: `
    CREATE TABLE job_sets (job_set INTEGER PRIMARY KEY, name TEXT NOT NULL, queue TEXT NOT NULL, UNIQUE (name, queue));
    CREATE TABLE jobs (
      job INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, job_set INTEGER NOT NULL, queue TEXT NOT NULL,
      owner TEXT NOT NULL, state INTEGER NOT NULL, since INTEGER NOT NULL, external_uri TEXT,
      number INTEGER NOT NULL UNIQUE, lower_name TEXT NOT NULL
    );
    CREATE INDEX jobs_by_set ON jobs (job_set);
    CREATE INDEX jobs_by_owner ON jobs (owner);
    CREATE INDEX jobs_by_state ON jobs (state, queue, job, since);
    CREATE INDEX jobs_unsuccessful ON jobs (job_set, state, owner) WHERE ${UNSUCCESSFUL};
    CREATE INDEX jobs_by_uri ON jobs (external_uri) WHERE external_uri IS NOT NULL;
    ${SPANS_SCHEMA}`,

  prepare(db) {
    const find = db.prepare<[string], Row>(
      "SELECT job, job_set AS jobSet, state, queue, since FROM jobs WHERE id = ?",
    );
    const findSet = db
      .prepare<[string, string], number>("SELECT job_set FROM job_sets WHERE name = ? AND queue = ?")
      .pluck();
    const addSet = db.prepare("INSERT INTO job_sets (name, queue) VALUES (?, ?)");
    const add = db.prepare(
      `INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, ${NEXT_NUMBER}), ?)`,
    );
    const setState = db.prepare("UPDATE jobs SET state = ?, since = ? WHERE job = ?");
    const addSpan = db.prepare("INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?)");

    const recent = new Recent<string, Row>();

    // Jobs come in runs of one set.
    let last = { name: "", queue: "", jobSet: 0 };

    function jobSetOf(name: string, queue: string): number {
      if (last.jobSet === 0 || name !== last.name || queue !== last.queue)
        last = {
          name,
          queue,
          jobSet: findSet.get(name, queue) ?? Number(addSet.run(name, queue).lastInsertRowid),
        };
      return last.jobSet;
    }

    return ({ position, event: { area } }, tags) => {
      if (area.case !== "jobs") return;
      const { jobId, kind } = area.value;
      if (kind.case === "jobSubmitted" && !kind.value.resubmission) {
        const { queue, jobSet: name, owner, spec, number } = kind.value;
        const jobSet = jobSetOf(name, queue);
        const [uri, lowerName] = [spec?.externalUri || null, spec?.name.toLowerCase() ?? ""];
        add.run(
          position,
          jobId,
          jobSet,
          queue,
          owner,
          JobState.QUEUED,
          position,
          uri,
          number || null,
          lowerName,
        );
        recent.set(jobId, { job: position, jobSet, state: JobState.QUEUED, queue, since: position });
        Object.assign(tags, {
          job: position,
          jobSet,
          state: JobState.QUEUED,
          was: JobState.UNSPECIFIED,
          queue,
        });
        return;
      }
      const known = recent.get(jobId);
      const row = known ?? find.get(jobId);
      if (!row) return;
      const state = stateAfter(row.state, kind);
      const { job, jobSet, queue, since, state: was } = row;
      Object.assign(tags, { job, jobSet, queue, state, was });
      if (kind.case === "jobEnded") recent.delete(jobId);
      else if (state !== was) recent.set(jobId, { job, jobSet, state, queue, since: position });
      else if (!known) recent.set(jobId, row);
      if (state === was) return;
      setState.run(state, position, job);
      const anchor = isAnchoredAtJob(was) ? job : since;
      addSpan.run(was, levelOf(position - anchor), anchor, since, position, job);
    };
  },
};
