import type { PodUse } from "../../gen/muster/v1/agent_service_pb.js";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import type { Draft } from "../decision.js";
import { secondsText } from "../text.js";
import { jobEvent } from "./events.js";
import type { Job } from "./state.js";
import { stopRun } from "./steer.js";

const LONGEST_NOTICE_SECONDS = 900;

/**
 * Warns a run whose GPUs have all been idle for its queue's limit, and stops it if they stay so. `uses` has the latest
 * sample of each pod, if there is one. A run is warned only once, so that its events do not grow with its length.
 */
export function enforceIdleLimit(job: Job, uses: readonly (PodUse | undefined)[], nowMs: number): Draft[] {
  const { run } = job;
  const { name, idleGpuSeconds } = job.set.queue.config;
  // A reservation is held, and paid for, whether or not it is used.
  if (!run || run.stopping || idleGpuSeconds === 0 || job.shape.reservation !== "") return [];
  const holders = run.pods.filter(({ devices, phase }) => devices && phase !== "exited");
  if (holders.length === 0) return [];
  const idleSeconds = Math.min(...holders.map(({ pod }) => uses[pod]?.idleSeconds ?? 0));
  if (idleSeconds < idleGpuSeconds) return [];
  const noticeSeconds = Math.min(idleGpuSeconds, LONGEST_NOTICE_SECONDS);
  const what = `its GPUs were idle for ${secondsText(idleSeconds)}, and queue ${name} allows ${secondsText(idleGpuSeconds)}`;
  if (run.idleWarnedMs === undefined) {
    const message = `${what}; it will be stopped in ${secondsText(noticeSeconds)} unless it uses them`;
    return [jobEvent(job.id, { case: "runIdleWarned", value: { runId: run.id, message } })];
  }
  const isDue =
    idleSeconds >= idleGpuSeconds + noticeSeconds && nowMs >= run.idleWarnedMs + noticeSeconds * 1000;
  const stop = isDue && stopRun(job, Cause.IDLE, what);
  return stop ? [stop] : [];
}
