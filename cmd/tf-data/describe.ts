import { plural } from "../../domain/text.js";
import { lossText } from "../../domain/tf-data/losses.js";
import { TfDataCompression, TfDataSharding } from "../../gen/muster/v1/tf_data_pb.js";
import {
  type TfDataDataset,
  type TfDataIteration,
  TfDataIterationState,
  type TfDataProgress,
  TfDataTaskState,
  type TfDataWorker,
} from "../../gen/muster/v1/tf_data_service_pb.js";
import { spanText, timeText } from "../../infra/support/time.js";
import { bytesText, enumText } from "../../infra/support/words.js";
import { details, table } from "../support/output/table.js";

const SOURCES_IN_A_ROW = 3;
const SHORT_HASH_LENGTH = 12;

const protocolOf = ({ legacy }: { legacy: boolean }): string => (legacy ? "legacy" : "current");
const shardingOf = ({ job }: TfDataIteration): string => enumText(TfDataSharding[job?.sharding ?? 0]);

function someOf(texts: readonly string[]): string {
  return [...texts.slice(0, SOURCES_IN_A_ROW), ...(texts.length > SOURCES_IN_A_ROW ? ["…"] : [])].join(",");
}

/** Such as "120/600". */
function splitsText({ position, count }: TfDataProgress): string {
  return count === undefined ? String(position) : `${position}/${count}`;
}

function progressText(progress: TfDataProgress): string {
  const { op, repetition, issued } = progress;
  return `${splitsText(progress)} of ${op}${repetition > 0n ? ` in pass ${repetition + 1n}, ${issued} in all` : ""}`;
}

export function iterationTable(iterations: readonly TfDataIteration[], nowMs: number): string[] {
  return table(iterations, {
    ITERATION: ({ iterationId }) => iterationId,
    JOB: ({ job, jobId }) => job?.name || jobId,
    EPOCH: ({ repetition }) => repetition,
    SHARDING: shardingOf,
    STATE: ({ state }) => enumText(TfDataIterationState[state]),
    SPLITS: ({ progress }) => someOf(progress.map(splitsText)),
    TRAINERS: ({ clientCount }) => clientCount,
    WORKERS: ({ workerCount }) => workerCount,
    LOST: ({ lossCount }) => lossCount,
    TIME: ({ startTime, endTime }) => spanText(startTime, endTime, nowMs),
    OWNER: ({ owner }) => owner,
  });
}

export function iterationDetails(iteration: TfDataIteration): string[] {
  const { job, tasks, reason } = iteration;
  const fields = details({
    Iteration: String(iteration.iterationId),
    Job: `${iteration.jobId}${job?.name ? ` (${job.name})` : ""}`,
    Owner: iteration.owner,
    Epoch: String(iteration.repetition),
    Dataset: job?.datasetId ?? "",
    Protocol: protocolOf(iteration),
    Sharding: shardingOf(iteration),
    Reads: job?.consumers ? `coordinated between ${plural(job.consumers, "consumer")}` : "",
    Cache: job?.crossTrainerCache ? "shared between trainers" : "",
    State: `${enumText(TfDataIterationState[iteration.state])}${reason && `: ${reason}`}`,
    Trainers: iteration.clientCount,
    Splits: iteration.progress.map(progressText),
    Lost: tasks
      .filter(({ lossCause }) => lossCause)
      .map((task) => `worker ${task.workerAddress} ${lossText(task.lossCause, task.splitsLost)}`),
    Started: timeText(iteration.startTime),
    Ended: timeText(iteration.endTime),
  });
  const workers = table(tasks, {
    WORKER: ({ workerAddress }) => workerAddress,
    TASK: ({ taskId }) => taskId,
    STATE: ({ state }) => enumText(TfDataTaskState[state]),
    ...(job?.consumers ? { ROUND: ({ startingRound }) => startingRound } : {}),
  });
  return [...fields, "", ...(tasks.length > 0 ? workers : ["No worker has taken part."])];
}

export function workerTable(workers: readonly TfDataWorker[]): string[] {
  return table(workers, {
    ADDRESS: ({ spec }) => spec?.address ?? "",
    ID: ({ workerId }) => workerId,
    PROTOCOL: protocolOf,
    STATE: ({ dropped }) => (dropped ? "dropped" : "ready"),
    TASKS: ({ taskCount }) => taskCount,
    SHARD: ({ spec }) => (spec?.shard ? `${spec.shard.index}/${spec.shard.count}` : ""),
    TAGS: ({ spec }) => spec?.tags.join(",") ?? "",
    SINCE: ({ changeTime }) => timeText(changeTime),
    OWNER: ({ owner }) => owner,
  });
}

export function datasetTable(datasets: readonly TfDataDataset[]): string[] {
  return table(datasets, {
    DATASET: ({ datasetId }) => datasetId,
    PROTOCOL: protocolOf,
    GRAPH: ({ graphHash }) => graphHash.slice(0, SHORT_HASH_LENGTH),
    SIZE: ({ graphBytes }) => bytesText(graphBytes),
    COMPRESSION: ({ compression }) => (compression ? enumText(TfDataCompression[compression]) : ""),
    REGISTERED: ({ registerTime }) => timeText(registerTime),
    OWNER: ({ owner }) => owner,
    SOURCES: ({ sources, unsplittable }) => unsplittable || someOf(sources.map(({ op }) => op)),
  });
}
