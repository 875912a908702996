import { join } from "node:path";
import { Code, ConnectError } from "@connectrpc/connect";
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
import type { Split, SplitRequest } from "../../../domain/tf-data/splits.js";
import { ownerFor, type Pool, type PoolName, poolOf } from "../../../domain/tf-data/state.js";
import type { Assignment } from "../../../domain/tf-data/tasks.js";
import { completeTasks, hearWorker, requireOwnAddress } from "../../../domain/tf-data/workers.js";
import type { TfDataJobSpec, TfDataWorkerSpec } from "../../../gen/muster/v1/tf_data_pb.js";
import { elementSpecOf } from "../../../projections/queries/tf-data-graphs.js";
import type { Core } from "../../engine/core.js";
import { readDataset } from "../../formats/tf-graph/dataset.js";
import { elementSpecHash } from "../../formats/tf-graph/element-spec.js";
import { MAX_RELAYED_BYTES } from "../../relay/call.js";
import { GraphStore, hashGraph } from "./graph-store.js";
import { RemovalVotes } from "./removal-votes.js";
import { SentMark } from "./sent-mark.js";
import type { TfDataSettings } from "./settings.js";
import { listChunks } from "./snapshot-chunks.js";
import { SplitGiver } from "./split-giver.js";
import { Watch } from "./watch.js";

export const MAX_ELEMENT_SPEC_BYTES = 2 ** 20;
/** A larger graph is fetched by the worker when it needs it, which keeps heartbeats small. */
const MAX_INLINE_BYTES = 65_536;
/** A heartbeat that lacks a task may have crossed it on the way. After this long, its worker has restarted. */
const CROSSING_MS = 1_000;

export type Metadata = Pick<NewDataset, "elementSpec" | "compression" | "cardinality">;

export interface Delivery extends Assignment {
  /** Only if it is small. */
  readonly graph: Uint8Array | undefined;
}

export interface Dispatchers {
  readonly current: Dispatcher;
  readonly legacy: Dispatcher;
  close(): Promise<void>;
}

/** `dir` is the server's. */
export function createDispatchers(core: Core, settings: TfDataSettings, dir: string): Dispatchers {
  const graphs = new GraphStore(core);
  const splits = new SplitGiver(core.engine, new SentMark(join(dir, "tf-data-sent")), settings.allowLoss);
  const current = new Dispatcher(core, graphs, splits, false, settings);
  const legacy = new Dispatcher(core, graphs, splits, true, { ...settings, workerList: [] });
  const close = (): Promise<void> => {
    current.close();
    legacy.close();
    return splits.close();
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
    private readonly splits: SplitGiver,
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
    const { bytes, ...sources } = await readDataset(encoded);
    const wanted: NewDataset = {
      ...{ ...metadata, ...sources, datasetId },
      elementSpecHash: elementSpecHash(metadata.elementSpec),
      graphHash: await hashGraph(bytes),
      graphBytes: bytes.length,
    };
    const found = await this.#watch.onceKnown((anyAlive) =>
      this.#read(caller, (pool) => findRegistered(pool, wanted, anyAlive)),
    );
    if (found !== undefined) return found;
    await this.graphs.put(caller, this.#poolFor(caller), wanted.graphHash, bytes);
    this.#watch.wake();
    return this.#watch.onceKnown((anyAlive) =>
      this.#execute(caller, (pool, context) => registerDataset(pool, context, wanted, anyAlive)),
    );
  }

  async metadataOf(caller: Caller, datasetId: string): Promise<Metadata> {
    const { compression, cardinality } = await this.#read(caller, (pool) => ({
      ...requireDataset(pool, datasetId),
    }));
    const elementSpec = await this.core.query((views) =>
      elementSpecOf(views, this.#poolFor(caller), datasetId),
    );
    return { elementSpec, compression, cardinality };
  }

  /** The signal must fire when the reply has been sent. */
  async graphOf(
    caller: Caller,
    datasetId: string,
    signal: AbortSignal,
    relayed: boolean,
  ): Promise<Uint8Array> {
    const dataset = await this.#read(caller, (pool) => ({ ...requireDataset(pool, datasetId) }));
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
    return this.#watch.onceKnown((anyAlive) =>
      this.#execute(caller, (pool, context) => getOrCreateJob(pool, context, spec, anyAlive)),
    );
  }

  /** The caller is to push the new tasks to their workers, and to tell `handOver` of each that it can send. */
  async join(
    caller: Caller,
    jobId: number,
    repetition: number,
  ): Promise<{ clientId: number; tasks: Delivery[] }> {
    const watch = this.#watch;
    const snapshots = new Map<string, string[]>();
    const joining = { jobId, repetition, snapshots, shardCount: this.settings.workerList.length };
    for (;;) {
      const joined = await watch.onceKnown((anyAlive) =>
        this.#execute(caller, (pool, context) => {
          const decision = joinIteration(pool, context, { ...joining, anyAlive });
          for (const { taskId } of "newTasks" in decision.result ? decision.result.newTasks : [])
            watch.handedAt.set(taskId, Number.POSITIVE_INFINITY);
          return decision;
        }),
      );
      if ("clientId" in joined)
        return { clientId: joined.clientId, tasks: await this.#withGraphs(joined.newTasks) };
      if ("jobId" in joined) joining.jobId = joined.jobId;
      else for (const path of joined.unlisted) snapshots.set(path, await listChunks(path));
    }
  }

  handOver(taskId: number): void {
    this.#watch.handedAt.set(taskId, performance.now());
  }

  async hearClient(caller: Caller, clientId: number, rounds: Rounds): Promise<Briefing> {
    const briefing = await this.#execute(caller, (pool) => {
      const decision = hearClient(pool, clientId, rounds);
      this.#watch.clients.hear(clientId);
      return decision;
    });
    if (!briefing.failure) return briefing;
    const problem = `iteration ${briefing.iterationId} is not whole: ${briefing.failure}`;
    throw new ConnectError(
      `${problem}. A server with --tf-data-allow-loss would let it go on`,
      Code.DataLoss,
    );
  }

  release(caller: Caller, clientId: number): Promise<void> {
    return this.#execute(caller, (pool) => releaseClient(pool, clientId));
  }

  async maybeRemoveTask(
    caller: Caller,
    { taskId, consumerIndex, round }: { taskId: number; consumerIndex: number; round: number },
    signal: AbortSignal,
  ): Promise<boolean> {
    const voters = await this.#read(caller, (pool) => votersFor(pool, taskId, consumerIndex));
    if (voters === undefined) return true;
    const unanimous = await this.#votes.vote(taskId, round, consumerIndex, voters, signal);
    signal.throwIfAborted();
    return this.#execute(caller, (pool) => removeTask(pool, taskId, unanimous, this.#watch.lossRules()));
  }

  async hearWorker(
    caller: Caller,
    worker: TfDataWorkerSpec,
    currentTasks: readonly bigint[],
  ): Promise<{ newTasks: Delivery[]; tasksToDelete: bigint[] }> {
    const watch = this.#watch;
    const beat = { worker, held: new Set(currentTasks.map(Number)), workerList: this.settings.workerList };
    const { newTasks, kept } = await this.core.engine.execute(caller, ({ tfData }, context) => {
      const pool = poolOf(tfData, this.#poolFor(caller));
      requireOwnAddress(tfData, pool, worker.address);
      const decision = hearWorker(pool, context, beat, watch.lossRules(CROSSING_MS));
      for (const taskId of decision.result.kept) watch.handedAt.delete(taskId);
      for (const { taskId } of decision.result.newTasks) this.handOver(taskId);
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
    return this.#execute(caller, (pool) => completeTasks(pool, address, ids, this.#watch.lossRules()));
  }

  nextSplit(caller: Caller, request: SplitRequest, relayed: boolean): Promise<Split> {
    return this.splits.next(caller, this.#poolFor(caller), request, relayed ? caller.requestId : undefined);
  }

  workerAddresses(caller: Caller): Promise<string[]> {
    return this.#read(caller, (pool) => [...pool.workers.keys()]);
  }

  #poolFor(caller: Caller): PoolName {
    return { legacy: this.legacy, owner: ownerFor(caller) };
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
      decide(poolOf(tfData, this.#poolFor(caller)), context),
    );
  }

  #read<Result>(caller: Caller, view: (pool: Pool) => Result): Promise<Result> {
    return this.core.engine.read(({ tfData }) => view(poolOf(tfData, this.#poolFor(caller))));
  }
}
