import { plural } from "../../../domain/text.js";
import { lossText } from "../../../domain/tf-data/losses.js";
import type { TfDataEvent } from "../../../gen/muster/v1/tf_data_events_pb.js";
import { TfDataSharding } from "../../../gen/muster/v1/tf_data_pb.js";

const SHORT_HASH_LENGTH = 12;

export function summarizeTfData({ kind }: TfDataEvent): string {
  return `tf.data ${describe(kind)}`;
}

function describe({ case: name, value }: TfDataEvent["kind"]): string {
  switch (name) {
    case "tfDataGraphPieceStored":
      return `graph ${value.graphHash.slice(0, SHORT_HASH_LENGTH)}: stored ${plural(value.length, "byte")} at ${value.offset}`;
    case "tfDataDatasetRegistered":
      return `dataset ${value.datasetId} was registered, with a graph of ${plural(value.graphBytes, "byte")}`;
    case "tfDataCompressionChosen":
      return `dataset ${value.datasetId} is sent ${value.disabled ? "without" : "with"} compression`;
    case "tfDataDatasetRemoved":
      return `dataset ${value.datasetId} was removed: ${value.reason}`;
    case "tfDataJobCreated": {
      const { name, datasetId, sharding = 0 } = value.spec ?? {};
      return `job ${value.jobId}${name ? ` (${name})` : ""} reads dataset ${datasetId}, with sharding ${TfDataSharding[sharding]}`;
    }
    case "tfDataJobShared":
      return `job ${value.jobId} is shared by a trainer with dataset ${value.datasetId}`;
    case "tfDataJobSuperseded":
      return `job ${value.jobId} gave up its name, since its trainers had gone`;
    case "tfDataIterationFailed":
      return `iteration ${value.iterationId} failed: ${value.reason}`;
    case "tfDataJobRemoved":
      return `job ${value.jobId} was removed: ${value.reason}`;
    case "tfDataIterationStarted":
      return `iteration ${value.iterationId} started, as repetition ${value.repetition} of job ${value.jobId}`;
    case "tfDataIterationEnded":
      return `iteration ${value.iterationId} ${value.abandoned ? `was abandoned: ${value.reason}` : "finished"}`;
    case "tfDataClientJoined":
      return `client ${value.clientId} joined iteration ${value.iterationId}`;
    case "tfDataClientHeard":
      return `client ${value.clientId} started to read`;
    case "tfDataClientReleased":
      return `client ${value.clientId} ${value.silent ? "fell silent and was released from" : "left"} iteration ${value.iterationId}`;
    case "tfDataWorkerJoined":
      return `worker ${value.worker?.address} joined`;
    case "tfDataWorkerDropped":
      return `worker ${value.address} fell silent and was dropped`;
    case "tfDataTaskCreated":
      return `task ${value.taskId} of iteration ${value.iterationId} ${value.pending ? "is pending on" : "went to"} worker ${value.workerAddress}`;
    case "tfDataTaskPostponed":
      return `task ${value.taskId} is now proposed for round ${value.round}`;
    case "tfDataTaskAccepted":
      return `client ${value.clientId} waits for task ${value.taskId}`;
    case "tfDataTaskAdmitted":
      return `task ${value.taskId} of iteration ${value.iterationId} starts in round ${value.round}`;
    case "tfDataTaskCompleted":
      return `task ${value.taskId} of iteration ${value.iterationId} completed`;
    case "tfDataTaskLost":
      return `task ${value.taskId} of iteration ${value.iterationId}: worker ${value.workerAddress} ${lossText(value.cause, value.splitsLost)}`;
    case "tfDataSplitIssued":
      return `iteration ${value.iterationId} gave out split ${value.index} of source ${value.provider}, pass ${value.repetition}`;
    case "tfDataSplitsIssued": {
      const { index, count } = value;
      const which = count === 1 ? `split ${index}` : `splits ${index} to ${index + BigInt(count - 1)}`;
      return `iteration ${value.iterationId} gave out ${which} of source ${value.provider}, pass ${value.repetition}${value.again ? ", taken back after a crash" : ""}`;
    }
    case "tfDataSplitsSettled":
      return `iteration ${value.iterationId} has sent its splits up to run ${value.sentThrough}, and takes back any later`;
    case "tfDataSplitsExhausted":
      return `iteration ${value.iterationId} has no more splits of source ${value.provider}, pass ${value.repetition}`;
    case undefined:
      return "";
  }
}
