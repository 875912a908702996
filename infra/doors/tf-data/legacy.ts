import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { invalid } from "../../../domain/refusal.js";
import { checkName } from "../../../domain/text.js";
import { workerId } from "../../../domain/tf-data/ids.js";
import {
  TfDataCompression,
  TfDataJobSpecSchema,
  TfDataSharding,
  TfDataWorkerSpecSchema,
} from "../../../gen/muster/v1/tf_data_pb.js";
import {
  type GetOrCreateJobRequest,
  ProcessingModeDef,
  type TaskDefSchema,
} from "../../../gen/tf_data/legacy_dispatcher_pb.js";
import type { Cell } from "../../effects/cell.js";
import type { Delivery } from "../../effects/tf-data/dispatcher.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import {
  accessTo,
  consumersOf,
  countOf,
  type DoorOptions,
  datasetOf,
  getSplit,
  maybeRemoveTask,
  optionalInt64,
  roundsOf,
} from "./common.js";
import { LegacyDispatcherService, LegacyWorkerService } from "./legacy-names.js";
import { type ProcessTask, pushTasks } from "./push.js";

const NO_METADATA = { compression: TfDataCompression.UNSPECIFIED, cardinality: -2n };

const SHARDING: Readonly<Record<number, TfDataSharding>> = {
  [ProcessingModeDef.PARALLEL_EPOCHS]: TfDataSharding.OFF,
  [ProcessingModeDef.DISTRIBUTED_EPOCH]: TfDataSharding.DYNAMIC,
};

function taskDefOf(task: Delivery): MessageInitShape<typeof TaskDefSchema> {
  const dynamic = task.job.sharding === TfDataSharding.DYNAMIC;
  return {
    dataset: datasetOf(task),
    datasetId: BigInt(task.job.datasetId),
    taskId: BigInt(task.taskId),
    jobId: BigInt(task.iterationId),
    processingMode: dynamic ? ProcessingModeDef.DISTRIBUTED_EPOCH : ProcessingModeDef.PARALLEL_EPOCHS,
    numConsumers: optionalInt64(task.job.consumers || undefined),
    workerAddress: task.workerAddress,
    numSplitProviders: BigInt(task.providerCount),
  };
}

function jobSpecOf({ datasetId, processingMode, jobKey, numConsumers }: GetOrCreateJobRequest) {
  const sharding = SHARDING[processingMode];
  if (!sharding) throw invalid("processing_mode", "must be PARALLEL_EPOCHS or DISTRIBUTED_EPOCH");
  if (jobKey) checkName(jobKey.jobName, "job_name", Number.POSITIVE_INFINITY);
  return create(TfDataJobSpecSchema, {
    datasetId: String(datasetId),
    name: jobKey?.jobName,
    nameIndex: jobKey?.jobNameIndex,
    sharding,
    consumers: consumersOf(numConsumers),
  });
}

const processTask: ProcessTask = (transport, task, timeoutMs) =>
  createClient(LegacyWorkerService, transport).processTask({ task: taskDefOf(task) }, { timeoutMs });

/** The dispatcher of TensorFlow 2.5 and 2.6. What it calls a job is a job with one iteration. */
export function legacyDispatcherService(
  { tfData: { legacy: dispatcher }, logger }: Cell,
  options: DoorOptions,
): Service {
  return service(LegacyDispatcherService, accessTo(LegacyDispatcherService), {
    getVersion: () => ({ version: BigInt(dispatcher.settings.legacyVersion) }),

    async getOrRegisterDataset({ dataset }, context) {
      const graph = dataset?.graph ?? new Uint8Array();
      return { datasetId: BigInt(await dispatcher.register(callerOf(context), graph, NO_METADATA)) };
    },
    getDatasetDef: async ({ datasetId }, context) => ({
      datasetDef: {
        graph: await dispatcher.graphOf(
          callerOf(context),
          String(datasetId),
          context.signal,
          options.relayed,
        ),
      },
    }),

    async getOrCreateJob(request, context) {
      const spec = jobSpecOf(request);
      const repetition = countOf(spec.nameIndex, "job_name_index");
      const jobId = await dispatcher.getOrCreateJob(callerOf(context), spec);
      const { clientId, tasks } = await dispatcher.join(callerOf(context), jobId, repetition);
      await pushTasks(dispatcher, tasks, processTask, logger);
      return { jobClientId: BigInt(clientId) };
    },
    async clientHeartbeat(request, context) {
      const told = await dispatcher.hearClient(
        callerOf(context),
        Number(request.jobClientId),
        roundsOf(request),
      );
      const taskInfo = told.tasks.map(({ taskId, worker, startingRound }) => ({
        workerAddress: worker.address,
        transferAddress: worker.transferAddress,
        taskId: BigInt(taskId),
        jobId: BigInt(told.iterationId),
        startingRound: BigInt(startingRound),
      }));
      return { taskInfo, jobFinished: told.finished, blockRound: optionalInt64(told.blockRound) };
    },
    maybeRemoveTask: (request, context) => maybeRemoveTask(dispatcher, request, context),
    async releaseJobClient({ jobClientId }, context) {
      await dispatcher.release(callerOf(context), Number(jobClientId));
      return {};
    },

    async workerHeartbeat({ workerAddress: address, transferAddress, currentTasks }, context) {
      const worker = create(TfDataWorkerSpecSchema, { address, transferAddress });
      const { newTasks, tasksToDelete } = await dispatcher.hearWorker(
        callerOf(context),
        worker,
        currentTasks,
      );
      return { newTasks: newTasks.map(taskDefOf), tasksToDelete };
    },
    async workerUpdate({ workerAddress, updates }, context) {
      await dispatcher.updateTasks(callerOf(context), workerAddress, updates);
      return {};
    },
    getSplit: (request, context) => getSplit(dispatcher, request.jobId, request, callerOf(context), options),
    getWorkers: async (_request, context) => ({
      workers: (await dispatcher.workerAddresses(callerOf(context))).map((address) => ({
        address,
        id: workerId(address),
      })),
    }),
  });
}
