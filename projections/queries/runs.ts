import type { Views } from "../views.js";
import type { JobRow } from "./job-list.js";
import { jobRowAt } from "./jobs.js";

export function jobOfRun(views: Views, runId: string): JobRow | undefined {
  const run = views.get<{ job: number }>("SELECT job FROM runs WHERE id = ?", runId);
  return run && jobRowAt(views, run.job);
}
