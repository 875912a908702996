import type { Caller } from "../../../domain/access/caller.js";
import type { Context, Decision } from "../../../domain/decision.js";
import { Refusal } from "../../../domain/refusal.js";
import {
  chooseCompression,
  findRegistered,
  type NewDataset,
  registerDataset,
  requireDataset,
} from "../../../domain/tf-data/datasets.js";
import {
  type Briefing,
  hearClient,
  joinIteration,
  releaseClient,
} from "../../../domain/tf-data/iterations.js";
import { getOrCreateJob } from "../../../domain/tf-data/jobs.js";
import { type Rounds, removeTask, votersFor } from "../../../domain/tf-data/rounds.js";
import { nextSplit, type Split, type SplitRequest } from "../../../domain/tf-data/splits.js";
import { type Pool, poolOf } from "../../../domain/tf-data/state.js";
import type { Assignment } from "../../../domain/tf-data/tasks.js";
import { completeTasks, hearWorker } from "../../../domain/tf-data/workers.js";
import type { TfDataJobSpec, TfDataWorkerSpec } from "../../../gen/muster/v1/tf_data_pb.js";
import { elementSpecOf } from "../../../projections/queries/tf-data-graphs.js";
import type { Core } from "../../engine/core.js";
import { elementSpecHash } from "../../formats/tf-graph/element-spec.js";
import { readGraph } from "../../formats/tf-graph/graph.js";
import { sourcesOf } from "../../formats/tf-graph/sources.js";
import { MAX_RELAYED_BYTES } from "../../relay/call.js";
import { GraphStore, hashGraph } from "./graph-store.js";
import { RemovalVotes } from "./removal-votes.js";
import type { TfDataSettings } from "./settings.js";
import { listChunks } from "./snapshot-chunks.js";
import { Watch } from "./watch.js";

export const MAX_ELEMENT_SPEC_BYTES = 2 ** 20;
/** A larger graph is fetched by the worker when it needs it, which keeps heartbeats small. */
const MAX_INLINE_BYTES = 65_536;

export type Metadata = Pick<NewDataset, "elementSpec" | "compression" | "cardinality">;

export interface Delivery extends Assignment {
  /** Only if it is small. */
  readonly graph: Uint8Array | undefined;
}

export interface Dispatchers {
  readonly current: Dispatcher;
  readonly legacy: Dispatcher;
  close(): void;
}

export function createDispatchers(core: Core, settings: TfDataSettings): Dispatchers {
  const graphs = new GraphStore(core);
  const current = new Dispatcher(core, graphs, false, settings);
  const legacy = new Dispatcher(core, graphs, true, { ...settings, workerList: [] });
  const close = (): void => {
    current.close();
    legacy.close();
  };
  return { current, legacy, close };
}

/** The dispatcher's calls for one protocol's trainers and workers, in neither protocol's wire types. */
export class Dispatcher {
  readonly #watch: Watch;
  readonly #votes = new RemovalVotes();

  constructor(
    private readonly core: Core,
    private readonly graphs: GraphStore,
    private readonly legacy: boolean,
    readonly settings: TfDataSettings,
  ) {
    this.#watch = new Watch(core.engine, legacy, settings);
  }

  close(): void {
    this.#watch.close();
  }

  async register(
    caller: Caller,
    encoded: Uint8Array,
    metadata: Metadata,
    datasetId?: string,
  ): Promise<string> {
    if ((metadata.elementSpec?.length ?? 0) > MAX_ELEMENT_SPEC_BYTES) {
      throw new Refusal("exhausted", `the element spec is larger than ${MAX_ELEMENT_SPEC_BYTES} bytes`);
    }
    const graph = readGraph(encoded);
    const { bytes } = graph;
    const wanted: NewDataset = {
      ...{ ...metadata, ...sourcesOf(graph), datasetId },
      elementSpecHash: elementSpecHash(metadata.elementSpec),
      graphHash: await hashGraph(bytes),
      graphBytes: bytes.length,
    };
    const found = await this.#read((pool) => findRegistered(pool, wanted));
    if (found !== undefined) return found;
    await this.graphs.put(caller, this.legacy, wanted.graphHash, bytes);
    this.#watch.wake();
    return this.#execute(caller, (pool, context) => registerDataset(pool, context, wanted));
  }

  async metadataOf(datasetId: string): Promise<Metadata> {
    const { compression, cardinality } = await this.#read((pool) => ({ ...requireDataset(pool, datasetId) }));
    const elementSpec = await this.core.query((views) => elementSpecOf(views, this.legacy, datasetId));
    return { elementSpec, compression, cardinality };
  }

  /** The signal must fire when the reply has been sent. */
  async graphOf(datasetId: string, signal: AbortSignal, relayed: boolean): Promise<Uint8Array> {
    const dataset = await this.#read((pool) => ({ ...requireDataset(pool, datasetId) }));
    if (relayed && dataset.graphBytes > MAX_RELAYED_BYTES) {
      const problem = `a graph of more than ${MAX_RELAYED_BYTES} bytes cannot pass a relay or a follower`;
      throw new Refusal("exhausted", `${problem}; give workers the writer's own port`);
    }
    return this.graphs.lend(dataset, signal);
  }

  chooseCompression(caller: Caller, datasetId: string, disabled: boolean): Promise<boolean | undefined> {
    return this.#execute(caller, (pool) => chooseCompression(pool, datasetId, disabled));
  }

  getOrCreateJob(caller: Caller, spec: TfDataJobSpec): Promise<number> {
    return this.#execute(caller, (pool, context) => getOrCreateJob(pool, context, spec));
  }

  /** The caller is to push the new tasks to their workers. */
  async join(
    caller: Caller,
    jobId: number,
    repetition: number,
  ): Promise<{ clientId: number; tasks: Delivery[] }> {
    const snapshots = new Map<string, string[]>();
    const joining = { jobId, repetition, snapshots, shardCount: this.settings.workerList.length };
    for (;;) {
      const joined = await this.#execute(caller, (pool, context) => joinIteration(pool, context, joining));
      if ("clientId" in joined)
        return { clientId: joined.clientId, tasks: await this.#withGraphs(joined.newTasks) };
      for (const path of joined.unlisted) snapshots.set(path, await listChunks(path));
    }
  }

  hearClient(caller: Caller, clientId: number, rounds: Rounds): Promise<Briefing> {
    return this.#execute(caller, (pool) => {
      const decision = hearClient(pool, clientId, rounds);
      this.#watch.clients.hear(clientId);
      return decision;
    });
  }

  release(caller: Caller, clientId: number): Promise<void> {
    return this.#execute(caller, (pool) => releaseClient(pool, clientId));
  }

  async maybeRemoveTask(
    caller: Caller,
    { taskId, consumerIndex, round }: { taskId: number; consumerIndex: number; round: number },
    signal: AbortSignal,
  ): Promise<boolean> {
    const voters = await this.#read((pool) => votersFor(pool, taskId, consumerIndex));
    if (voters === undefined) return true;
    const unanimous = await this.#votes.vote(taskId, round, consumerIndex, voters, signal);
    signal.throwIfAborted();
    return this.#execute(caller, (pool) => removeTask(pool, taskId, unanimous));
  }

  async hearWorker(
    caller: Caller,
    worker: TfDataWorkerSpec,
    currentTasks: readonly bigint[],
  ): Promise<{ newTasks: Delivery[]; tasksToDelete: bigint[] }> {
    const watch = this.#watch;
    const beat = { worker, held: new Set(currentTasks.map(Number)), workerList: this.settings.workerList };
    const { newTasks, kept } = await this.#execute(caller, (pool, context) => {
      const decision = hearWorker(pool, context, { ...beat, heldBefore: watch.held.get(worker.address) });
      watch.held.set(worker.address, decision.result.kept);
      watch.workers.hear(worker.address);
      watch.wake();
      return decision;
    });
    const tasksToDelete = currentTasks.filter((id) => !kept.has(Number(id)));
    return { newTasks: await this.#withGraphs(newTasks), tasksToDelete };
  }

  updateTasks(
    caller: Caller,
    address: string,
    updates: readonly { taskId: bigint; completed: boolean }[],
  ): Promise<void> {
    const ids = updates.filter(({ completed }) => completed).map(({ taskId }) => Number(taskId));
    return this.#execute(caller, (pool) => completeTasks(pool, address, ids));
  }

  nextSplit(caller: Caller, request: SplitRequest): Promise<Split> {
    return this.#execute(caller, (pool, context) => nextSplit(pool, context, request));
  }

  workerAddresses(): Promise<string[]> {
    return this.#read((pool) => [...pool.workers.keys()]);
  }

  async #withGraphs(tasks: readonly Assignment[]): Promise<Delivery[]> {
    const graphs = new Map<string, Uint8Array>();
    for (const task of tasks) {
      if (task.graphBytes > MAX_INLINE_BYTES || graphs.has(task.graphHash)) continue;
      graphs.set(task.graphHash, await this.graphs.get(task));
    }
    return tasks.map((task) => ({ ...task, graph: graphs.get(task.graphHash) }));
  }

  #execute<Result>(
    caller: Caller,
    decide: (pool: Pool, context: Context) => Decision<Result>,
  ): Promise<Result> {
    return this.core.engine.execute(caller, ({ tfData }, context) =>
      decide(poolOf(tfData, this.legacy), context),
    );
  }

  #read<Result>(view: (pool: Pool) => Result): Promise<Result> {
    return this.core.engine.read(({ tfData }) => view(poolOf(tfData, this.legacy)));
  }
}
