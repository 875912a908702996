import { timestampMs } from "@bufbuild/protobuf/wkt";
import { taskNames } from "../../../domain/coordination/names.js";
import { CoordinatorState } from "../../../gen/muster/v1/coordination_pb.js";
import type { Coordinator, CoordinatorBarrier } from "../../../gen/muster/v1/coordinator_service_pb.js";
import type { Job } from "../../../gen/muster/v1/job_service_pb.js";
import { readCoordinator } from "../../../projections/queries/coordinator-detail.js";
import { coordinatorsOfJob } from "../../../projections/queries/coordinators.js";
import type { Views } from "../../../projections/views.js";

const MAX_RUNS = 5;
const MAX_BARRIERS = 3;
const MAX_TASKS = 8;

function barrierLine({ config }: Coordinator, barrier: CoordinatorBarrier): string {
  const { title, arrived, missing, blames, endTime } = barrier;
  const names = (tasks: readonly number[]): string =>
    (config &&
      taskNames(
        config,
        tasks.toSorted((a, b) => a - b),
      )) ||
    "nobody";
  const waiting = `${names(arrived)} ${endTime ? "waited" : arrived.length === 1 ? "waits" : "wait"}`;
  const why = blames.map(({ message }) => `; ${message}`).join("");
  return `${waiting} at ${title} for ${names(missing)}${why}`;
}

function lastHeardLine({ tasks, blame, failTime }: Coordinator): string[] {
  if (!failTime) return [];
  const chosen =
    tasks.length <= MAX_TASKS
      ? tasks
      : (blame?.tasks ?? []).slice(0, MAX_TASKS).flatMap((task) => tasks[task] ?? []);
  const times = chosen.map(({ name, lastHeardTime }) => {
    const seconds = lastHeardTime && (timestampMs(failTime) - timestampMs(lastHeardTime)) / 1000;
    if (seconds === undefined) return `${name} never`;
    return `${name} ${Math.abs(seconds).toFixed(1)} s ${seconds < 0 ? "after" : "before"}`;
  });
  return times.length > 0 ? [`last heard, from that failure: ${times.join(", ")}`] : [];
}

function linesFor(coordinator: Coordinator): string[] {
  const { id, run, state, blame, connectedCount, taskCount, barriers, endTime } = coordinator;
  const standing = endTime
    ? CoordinatorState[state]?.toLowerCase()
    : `${connectedCount} of ${taskCount} ranks are connected`;
  return [
    `coordinator ${id}: ${blame ? `first failure: ${blame.message}` : standing}`,
    ...lastHeardLine(coordinator),
    ...barriers.slice(-MAX_BARRIERS).map((barrier) => barrierLine(coordinator, barrier)),
  ].map((line) => `Run ${run?.attempt}, ${line}`);
}

/** What the coordinators of a job's last runs saw. */
export function coordinatorFindings(job: Job, views: Views): string[] {
  return coordinatorsOfJob(views, job.id)
    .slice(-MAX_RUNS)
    .flatMap((row) => linesFor(readCoordinator(views, row)));
}
