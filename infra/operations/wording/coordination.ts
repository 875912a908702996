import { taskCountOf } from "../../../domain/coordination/config.js";
import type { Kind } from "../../../domain/coordination/events.js";
import { type Round, titleOf } from "../../../domain/coordination/names.js";
import { quoted } from "../../../domain/refusal.js";
import { plural } from "../../../domain/text.js";
import {
  type CoordinationEvent,
  CoordinatorState,
  Departure,
  type TaskHearing,
} from "../../../gen/muster/v1/coordination_pb.js";

const DEPARTURES: Record<Departure, string> = {
  [Departure.UNSPECIFIED]: "left",
  [Departure.SHUTDOWN]: "shut down",
  [Departure.RESET]: "was reset",
  [Departure.SILENCE]: "left by falling silent",
  [Departure.EXIT]: "exited",
};

const title = (round: Round | undefined): string => (round ? titleOf(round) : "registration");

function hearingsText(hearings: readonly TaskHearing[]): string {
  const quiet = hearings.filter((hearing) => hearing.quiet).length;
  return `${plural(hearings.length - quiet, "task")} heard, ${quiet} quiet`;
}

function whatHappened(kind: Kind): string {
  switch (kind.case) {
    case "coordinatorCreated": {
      const { config, run } = kind.value;
      const purpose = run ? ` of job ${run.jobId}, run ${run.attempt}` : "";
      return `created for ${plural(config ? taskCountOf(config) : 0, "task")}${purpose}`;
    }
    case "coordinatorCleared":
      return "cleared for the run's next program";
    case "coordinatorEnded":
      return `ended as ${CoordinatorState[kind.value.state]?.toLowerCase()}`;
    case "taskRegistered":
      return `task ${kind.value.task} registered`;
    case "taskLeft":
      return `task ${kind.value.task} ${DEPARTURES[kind.value.departure]}`;
    case "tasksFailed":
      return kind.value.blame?.message ?? "";
    case "tasksHeard":
      return hearingsText(kind.value.hearings);
    case "pollingBegan":
      return "its tasks poll for errors";
    case "errorPropagated":
      return `failed: ${kind.value.blame?.message}`;
    case "barrierOpened":
      return `${title(kind.value.round)} opened`;
    case "taskArrived":
      return `task ${kind.value.task} arrived at ${title(kind.value.round)}`;
    case "taskCameLate":
      return `task ${kind.value.task} came after ${title(kind.value.round)} had failed`;
    case "barrierEnded":
      return kind.value.error
        ? `${title(kind.value.round)} failed: ${kind.value.error.message}`
        : `${title(kind.value.round)} passed`;
    case "keySet":
      return `key ${quoted(kind.value.key)} set`;
    case "keyDeleted":
      return `key ${quoted(kind.value.key)} deleted`;
    case undefined:
      return "";
  }
}

export function summarizeCoordination({ coordinatorId, kind }: CoordinationEvent): string {
  return `coordinator ${coordinatorId}: ${whatHappened(kind)}`;
}
