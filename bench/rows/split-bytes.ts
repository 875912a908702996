import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { TfDataService } from "../../gen/muster/v1/tf_data_service_pb.js";
import {
  DispatcherService,
  GetSplitRequestSchema,
  ProcessingModeDef_ShardingPolicy,
} from "../../gen/tf_data/dispatcher_pb.js";
import { rangeGraph } from "../../infra/formats/tf-graph/testing/graphs.js";
import { freePort, type Muster } from "../../test/support/muster.js";
import type { Row } from "../harness/bench.js";
import { verify } from "../harness/figures.js";
import { encode, Grpc, pathOf } from "../harness/grpc.js";
import { h2load } from "../harness/load.js";

const CALLERS = 64;
const { method } = DispatcherService;

/** Of the log, the read models and all else. The server is stopped meanwhile, which empties SQLite's WALs. */
async function storedBytes(muster: Muster): Promise<number> {
  await muster.server.stop();
  const files = readdirSync(muster.serverDir, { recursive: true, encoding: "utf8" });
  const bytes = files.reduce((sum, file) => sum + statSync(join(muster.serverDir, file)).size, 0);
  await muster.start();
  return bytes;
}

export const row: Row = {
  async run(bench) {
    const own = `127.0.0.1:${await freePort()}`;
    const muster = await bench.muster({ args: ["--tf-data", own] });
    const relay = muster.spawn(["relay", "--tf-data"]);
    const relayed = await relay.until(() => /^(\S+)\n/.exec(relay.stdout)?.[1]);
    const grpc = new Grpc(`http://${own}`);
    const { datasetId } = await grpc.call(method.getOrRegisterDataset, {
      dataset: { graph: rangeGraph(10 ** 9) },
    });
    const processingModeDef = { shardingPolicy: ProcessingModeDef_ShardingPolicy.DYNAMIC };
    const { jobId } = await grpc.call(method.getOrCreateJob, { datasetId, processingModeDef });
    await grpc.call(method.getOrCreateIteration, { jobId, repetition: 1n });
    grpc.close();
    const iteration = async () => (await muster.client(TfDataService).listTfDataIterations({})).iterations[0];
    const message = encode(GetSplitRequestSchema, { iterationId: (await iteration())?.iterationId });

    const calls = bench.size(20_000, 100_000);
    let [given, before] = [0, await storedBytes(muster)];
    for (const [where, address] of Object.entries({
      "on the server's port": own,
      "through a relay": relayed,
    })) {
      await h2load(muster, {
        url: `http://${address}${pathOf(method.getSplit)}`,
        message,
        calls,
        callers: CALLERS,
      });
      given += calls;
      verify("splits", Number((await iteration())?.progress[0]?.issued), given);
      const after = await storedBytes(muster);
      bench.record(`Stored for each split, ${CALLERS} callers ${where}`, (after - before) / calls, "bytes", {
        atMost: 10,
      });
      before = after;
    }
  },
};
