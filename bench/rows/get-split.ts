import {
  DispatcherService,
  GetSplitRequestSchema,
  ProcessingModeDef_ShardingPolicy,
} from "../../gen/tf_data/dispatcher_pb.js";
import { freePort } from "../../test/support/muster.js";
import { TensorFlow, tensorflowPython } from "../../test/support/tensorflow.js";
import type { Bench, Row } from "../harness/bench.js";
import { cpuMs, verify } from "../harness/figures.js";
import { encode, Grpc, pathOf } from "../harness/grpc.js";
import { h2load } from "../harness/load.js";

const CALLERS = 64;
const { method } = DispatcherService;

/** Starts a dynamic iteration over a range, whose next split tells how many have been given out. */
async function side(
  bench: Bench,
  name: string,
  pid: number,
  address: string,
  graph: Uint8Array,
): Promise<() => Promise<number>> {
  const sandbox = bench.sandbox();
  const grpc = new Grpc(`http://${address}`);
  bench.defer(() => grpc.close());
  const { datasetId } = await grpc.call(method.getOrRegisterDataset, { dataset: { graph } });
  const processingModeDef = { shardingPolicy: ProcessingModeDef_ShardingPolicy.DYNAMIC };
  const { jobId } = await grpc.call(method.getOrCreateJob, { datasetId, processingModeDef });
  await grpc.call(method.getOrCreateIteration, { jobId, repetition: 1n });
  const { newTasks } = await grpc.call(method.workerHeartbeat, {
    workerAddress: `127.0.0.1:${await freePort()}`,
  });
  const request = { iterationId: newTasks[0]?.iterationId };
  const load = {
    url: `http://${address}${pathOf(method.getSplit)}`,
    message: encode(GetSplitRequestSchema, request),
  };
  const calls = bench.size(3_000, 25_000);
  let given = 0;

  async function once(): Promise<number> {
    const before = cpuMs(pid);
    const rate = await h2load(sandbox, { ...load, calls, callers: CALLERS });
    bench.say(`${name}: ${Math.round(((cpuMs(pid) - before) * 1000) / calls)} µs of processor time a split`);
    const { split } = await grpc.call(method.getSplit, request);
    verify("splits", Buffer.from(split?.tensorContent ?? []).readBigInt64LE(), given + calls);
    given += calls + 1;
    return rate;
  }
  await once();
  return once;
}

export const row: Row = {
  install: tensorflowPython,
  async run(bench) {
    const address = `127.0.0.1:${await freePort()}`;
    const muster = await bench.muster({ args: ["--tf-data", address] });
    const tensorflow = await TensorFlow.start(muster);
    const graph = Buffer.from(
      await tensorflow.call<string>("graph_of", { pipeline: "Dataset.range(10**9)" }),
      "hex",
    );
    const stock = await tensorflow.call<string>("start_dispatcher", {
      work_dir: muster.path("journal"),
      fault_tolerant_mode: true,
    });
    await bench.compare({
      title: `GetSplit, ${CALLERS} callers`,
      unit: "a second",
      sides: {
        muster: await side(bench, "muster", muster.server.pid, address, graph),
        tensorflow: bench.wants("tensorflow")
          ? await side(bench, "tensorflow", tensorflow.process.pid, stock, graph)
          : undefined,
      },
      goals: { tensorflow: { atLeast: 2 } },
    });
  },
};
