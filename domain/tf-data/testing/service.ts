import { create } from "@bufbuild/protobuf";
import {
  TfDataJobSpecSchema,
  TfDataSharding,
  TfDataWorkerSpecSchema,
} from "../../../gen/muster/v1/tf_data_pb.js";
import { World } from "../../workflows/testing/world.js";
import { cleanUp } from "../clean-up.js";
import { registerDataset } from "../datasets.js";
import { hearClient, joinIteration } from "../iterations.js";
import { getOrCreateJob } from "../jobs.js";
import { nextSplits } from "../splits.js";
import { poolOf } from "../state.js";
import { completeTasks, dropWorkers, hearWorker } from "../workers.js";
import { newDataset } from "./area.js";

/** One pool of a dispatcher, with no I/O. */
export class Service {
  world = new World();
  rules = { allowLoss: false, mayHaveReached: () => true };
  /** Clients whose trainers were killed. */
  dead = new Set();
  anyAlive = (ids) => ids.some((id) => !this.dead.has(id));
  legacy = false;

  constructor(readonly workerList = []) {}

  get pool() {
    return poolOf(this.world.state.tfData, { legacy: this.legacy, owner: "" });
  }
  run(decide, ...args) {
    return this.world.run((_, context) => decide(this.pool, context, ...args));
  }
  do(decide, ...args) {
    return this.world.run(() => decide(this.pool, ...args));
  }
  register(counts = [3], dataset = {}) {
    return this.run(registerDataset, newDataset(counts, dataset), this.anyAlive);
  }
  job(spec, counts = [3], dataset = {}) {
    const datasetId = spec.datasetId ?? this.register(counts, dataset);
    const whole = create(TfDataJobSpecSchema, { datasetId, sharding: TfDataSharding.OFF, ...spec });
    return this.run(getOrCreateJob, whole, this.anyAlive);
  }
  join(jobId, repetition = 1) {
    const { workerList, anyAlive } = this;
    const joined = this.run(joinIteration, { jobId, repetition, shardCount: workerList.length, anyAlive });
    return joined.clientId ?? this.join(joined.jobId, repetition);
  }
  beat(address, held = []) {
    const worker = create(TfDataWorkerSpecSchema, { address });
    return this.run(hearWorker, { worker, held: new Set(held), workerList: this.workerList }, this.rules);
  }
  tell(client, rounds = {}) {
    return this.do(hearClient, client, rounds);
  }
  workersOf(client) {
    return this.tell(client).tasks.map(({ worker }) => worker.address);
  }
  splits(client, callers, repetition = 0, provider = 0) {
    return this.do(nextSplits, { iterationId: this.tell(client).iterationId, provider, repetition }, callers)
      .splits;
  }
  split(client, repetition = 0, provider = 0) {
    return this.splits(client, { count: 1, sentThrough: this.pool.ids.lastRun }, repetition, provider)[0];
  }
  complete(address) {
    this.do(completeTasks, address, [...this.pool.tasks.keys()], this.rules);
  }
  drop(address) {
    this.do(dropWorkers, new Map([[address, 0]]), this.rules);
  }
  /** Lets time pass, in which no client is heard. */
  wait(ms, awakeMs = ms) {
    this.world.nowMs += ms;
    const patience = { clientTimeoutMs: 100, retentionMs: 10_000 };
    const sweep = { ...patience, nowMs: this.world.nowMs, awakeMs, silenceOf: () => awakeMs };
    for (let level = 0; level < 4; level++) this.do(cleanUp, sweep);
  }
  kinds(name) {
    return this.world.events.flatMap(({ area }) =>
      area.value.kind.case === name ? area.value.kind.value : [],
    );
  }
}
