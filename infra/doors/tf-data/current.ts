import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { invalid, Refusal } from "../../../domain/refusal.js";
import { checkName } from "../../../domain/text.js";
import {
  TfDataCompression,
  TfDataJobSpecSchema,
  TfDataTarget,
  TfDataWorkerSpecSchema,
} from "../../../gen/muster/v1/tf_data_pb.js";
import {
  DispatcherService,
  type GetOrCreateJobRequest,
  ProcessingModeDef_ShardingPolicy,
  type TaskDefSchema,
  WorkerService,
} from "../../../gen/tf_data/dispatcher_pb.js";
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
import { type ProcessTask, pushTasks } from "./push.js";

const VERSION = 9n;

function taskDefOf(task: Delivery): MessageInitShape<typeof TaskDefSchema> {
  const { job, shard } = task;
  return {
    dataset: datasetOf(task),
    datasetId: job.datasetId,
    taskId: BigInt(task.taskId),
    iterationId: BigInt(task.iterationId),
    numConsumers: optionalInt64(job.consumers || undefined),
    workerAddress: task.workerAddress,
    numSplitProviders: BigInt(task.providerCount),
    processingModeDef: { shardingPolicy: job.sharding - 1 },
    numWorkers: optionalInt64(shard?.count),
    workerIndex: optionalInt64(shard?.index),
    useCrossTrainerCache: job.crossTrainerCache,
  };
}

function known(value: number, names: Record<number, string>, path: string): number {
  if (names[value] === undefined) throw invalid(path, `${value} is not a value that this server knows`);
  return value;
}

function jobSpecOf(request: GetOrCreateJobRequest) {
  if (request.jobName !== undefined) checkName(request.jobName, "job_name", Number.POSITIVE_INFINITY);
  const policy = request.processingModeDef?.shardingPolicy ?? ProcessingModeDef_ShardingPolicy.OFF;
  return create(TfDataJobSpecSchema, {
    datasetId: request.datasetId,
    name: request.jobName,
    sharding: known(policy, ProcessingModeDef_ShardingPolicy, "sharding_policy") + 1,
    consumers: consumersOf(request.numConsumers),
    crossTrainerCache: request.useCrossTrainerCache,
    target: known(request.targetWorkers, TfDataTarget, "target_workers"),
  });
}

const processTask: ProcessTask = (transport, task, timeoutMs) =>
  createClient(WorkerService, transport).processTask({ task: taskDefOf(task) }, { timeoutMs });

function refuseSnapshots(): never {
  const advice = "use TensorFlow's own dispatcher for distributed_save; Muster can read the result";
  throw new Refusal("unimplemented", `Muster does not write distributed snapshots: ${advice}`);
}

/** The dispatcher as today's TensorFlow calls it. */
export function currentDispatcherService(
  { tfData: { current: dispatcher }, logger }: Cell,
  options: DoorOptions,
): Service {
  return service(DispatcherService, accessTo(DispatcherService), {
    getVersion: () => ({ version: VERSION }),
    getDataServiceConfig: () => ({ config: {} }),

    async getOrRegisterDataset({ dataset, metadata, datasetId }, context) {
      const details = {
        elementSpec: metadata?.elementSpec,
        compression: known(metadata?.compression ?? 0, TfDataCompression, "compression"),
        cardinality: metadata?.cardinality ?? 0n,
      };
      const graph = dataset?.graph ?? new Uint8Array();
      return {
        datasetId: await dispatcher.register(callerOf(context), graph, details, datasetId || undefined),
      };
    },
    async getDataServiceMetadata({ datasetId }, context) {
      const { compression, ...metadata } = await dispatcher.metadataOf(callerOf(context), datasetId);
      return { metadata: { ...metadata, compression: Number(compression) } };
    },
    getDatasetDef: async ({ datasetId }, context) => ({
      datasetDef: {
        graph: await dispatcher.graphOf(callerOf(context), datasetId, context.signal, options.relayed),
      },
    }),
    async disableCompressionAtRuntime({ datasetId, disableCompressionAtRuntime: wish }, context) {
      const disabled = await dispatcher.chooseCompression(callerOf(context), datasetId, wish);
      if (disabled === undefined) return { decision: { case: "noCompressionToDisable", value: true } };
      return { decision: { case: "compressionDisabledAtRuntime", value: disabled } };
    },

    getOrCreateJob: async (request, context) => ({
      jobId: BigInt(await dispatcher.getOrCreateJob(callerOf(context), jobSpecOf(request))),
    }),
    async getOrCreateIteration({ jobId, repetition }, context) {
      const { clientId, tasks } = await dispatcher.join(
        callerOf(context),
        Number(jobId),
        countOf(repetition, "repetition"),
      );
      await pushTasks(dispatcher, tasks, processTask, logger);
      return { iterationClientId: BigInt(clientId) };
    },
    async clientHeartbeat(request, context) {
      const told = await dispatcher.hearClient(
        callerOf(context),
        Number(request.iterationClientId),
        roundsOf(request),
      );
      const taskInfo = told.tasks.map(({ taskId, worker, startingRound }) => ({
        workerAddress: worker.address,
        taskId: BigInt(taskId),
        iterationId: BigInt(told.iterationId),
        startingRound: BigInt(startingRound),
        workerTags: worker.tags,
        workerUid: worker.uid,
        transferServers: worker.transferServers.map(({ $typeName, ...server }) => server),
      }));
      return { taskInfo, iterationFinished: told.finished, blockRound: optionalInt64(told.blockRound) };
    },
    maybeRemoveTask: (request, context) => maybeRemoveTask(dispatcher, request, context),
    async releaseIterationClient({ iterationClientId }, context) {
      await dispatcher.release(callerOf(context), Number(iterationClientId));
      return {};
    },

    workerHeartbeat: async (request, context) => {
      const worker = create(TfDataWorkerSpecSchema, {
        address: request.workerAddress,
        tags: request.workerTags,
        uid: request.workerUid,
        transferServers: request.transferServers.map(({ $typeName, $unknown, ...server }) => server),
      });
      const { newTasks, tasksToDelete } = await dispatcher.hearWorker(
        callerOf(context),
        worker,
        request.currentTasks,
      );
      return { newTasks: newTasks.map(taskDefOf), tasksToDelete };
    },
    async workerUpdate({ workerAddress, updates }, context) {
      await dispatcher.updateTasks(callerOf(context), workerAddress, updates);
      return {};
    },
    getSplit: (request, context) =>
      getSplit(dispatcher, request.iterationId, request, callerOf(context), options),
    getWorkers: async (_request, context) => ({
      workers: (await dispatcher.workerAddresses(callerOf(context))).map((address) => ({ address })),
    }),

    snapshot: refuseSnapshots,
    getSnapshotSplit: refuseSnapshots,
    getSnapshotStreams: refuseSnapshots,
  });
}
