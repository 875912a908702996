import type { EndedJobs } from "../../domain/jobs/named-dependencies.js";
import type { Views } from "../views.js";
import { findJobs, unsuccessfulJobs } from "./jobs.js";

export function endedJobsIn(views: Views): EndedJobs {
  return {
    oldestIn(home, states, counts) {
      for (const job of unsuccessfulJobs(views, home, states)) if (counts(job.id)) return job;
      return undefined;
    },
    find: (ids) => new Map(findJobs(views, ids).map((row) => [row.id, row])),
  };
}
