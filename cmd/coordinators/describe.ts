import { CoordinatorState, Trouble } from "../../gen/muster/v1/coordination_pb.js";
import {
  type Coordinator,
  type CoordinatorBarrier,
  type CoordinatorTask,
  TaskState,
} from "../../gen/muster/v1/coordinator_service_pb.js";
import { durationText, spanText, timeText } from "../../infra/support/time.js";
import { enumText } from "../../infra/support/words.js";
import { details, table } from "../support/output/table.js";

/** Every task, with neighbours of one job as a range: "rank 0-3, 7". */
function tasksText({ tasks }: Coordinator, indexes: readonly number[]): string {
  const runs: { job: string; from: number; to: number }[] = [];
  for (const index of [...indexes].sort((a, b) => a - b)) {
    const [, job = "", id] = /^(.*[ :])(\d+)$/.exec(tasks[index]?.name ?? "") ?? [];
    const last = runs.at(-1);
    if (last?.job === job && last.to + 1 === Number(id)) last.to++;
    else runs.push({ job, from: Number(id), to: Number(id) });
  }
  return runs
    .map(
      ({ job, from, to }, at) => `${job === runs[at - 1]?.job ? "" : job}${from}${to > from ? `-${to}` : ""}`,
    )
    .join(", ");
}

function barrierLines(coordinator: Coordinator, barrier: CoordinatorBarrier, nowMs: number): string[] {
  const { title, openTime, endTime } = barrier;
  const span = spanText(openTime, endTime, nowMs);
  const lines = details({
    [endTime ? "Waited" : "Waiting"]: tasksText(coordinator, barrier.arrived),
    Missing: tasksText(coordinator, barrier.missing),
    "Came late": tasksText(coordinator, barrier.cameLate),
    Because:
      barrier.blames.length > 0
        ? barrier.blames.map(({ message }) => message)
        : (barrier.error?.message ?? ""),
  });
  const heading = endTime ? `Failed at ${timeText(endTime)}, after ${span}` : `Open for ${span}`;
  return ["", `${heading}: ${title}`, ...lines.map((line) => `  ${line}`)];
}

function taskTable({ tasks, endTime }: Coordinator, nowMs: number): string[] {
  return table<CoordinatorTask>(tasks, {
    TASK: ({ name }) => name,
    STATE: ({ state }) => enumText(TaskState[state]),
    "LAST HEARD": ({ lastHeardTime: time }) =>
      time ? (endTime ? timeText(time) : `${spanText(time, undefined, nowMs)} ago`) : "never",
    TROUBLE: ({ trouble }) => (trouble === Trouble.UNSPECIFIED ? "" : enumText(Trouble[trouble])),
    NOTE: ({ waitingAt, message }) => (waitingAt.length > 0 ? `waits at ${waitingAt.join(", ")}` : message),
  });
}

export function coordinatorDetails(coordinator: Coordinator, nowMs: number): string[] {
  const { id, run, config, blame, failTime } = coordinator;
  return [
    ...details({
      Coordinator: id,
      State: enumText(CoordinatorState[coordinator.state]),
      "First failure": blame ? `${blame.message} (${timeText(failTime)})` : "",
      Job: run ? `${run.jobId}, run ${run.attempt}` : "",
      Owner: coordinator.owner,
      Address: coordinator.address,
      Leader: config?.serviceLeader ?? "",
      "Heartbeat timeout":
        config?.enableHealthCheck === false ? "none" : durationText(Number(config?.heartbeatTimeoutInMs)),
      Created: timeText(coordinator.createTime),
      Ended: timeText(coordinator.endTime),
    }),
    "",
    ...taskTable(coordinator, nowMs),
    ...coordinator.barriers.flatMap((barrier) => barrierLines(coordinator, barrier, nowMs)),
  ];
}

export function coordinatorTable(coordinators: readonly Coordinator[], nowMs: number): string[] {
  return table(coordinators, {
    ID: ({ id }) => id,
    STATE: ({ state }) => enumText(CoordinatorState[state]),
    CONNECTED: ({ connectedCount, taskCount }) => `${connectedCount}/${taskCount}`,
    OWNER: ({ owner }) => owner,
    JOB: ({ run }) => run?.jobId ?? "",
    ADDRESS: ({ address }) => address,
    AGE: ({ createTime }) => spanText(createTime, undefined, nowMs),
    "FIRST FAILURE": ({ blame }) => blame?.message ?? "",
  });
}
