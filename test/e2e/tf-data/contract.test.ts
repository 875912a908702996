// The legacy port, through a client that is generated from the contract.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { expect, test } from "vitest";
import { graph, node, rangeGraph } from "../../../infra/formats/tf-graph/testing/graphs.js";
import { eventually, freePort, ROOT } from "../../support/muster.js";
import { numberIn, startDispatcher } from "../../support/tf-data.js";

const [PARALLEL_EPOCHS, DISTRIBUTED_EPOCH] = [1, 2];

test("every RPC of the contract does its work", async () => {
  const { muster, address } = await startDispatcher({}, "--tf-data-legacy");
  muster.write("contract/contract.proto", readFileSync(join(import.meta.dirname, "contract.proto")));
  const image = execFileSync(join(ROOT, "node_modules/.bin/buf"), ["build", "contract", "-o", "-"], {
    cwd: muster.dir,
  });
  const service = createFileRegistry(fromBinary(FileDescriptorSetSchema, image)).getService(
    "tensorflow.data.DispatcherService",
  );
  const called = new Set();
  const note = (next) => (request) => called.add(request.method) && next(request);
  const client = createClient(
    service,
    createGrpcTransport({ baseUrl: `http://${address}`, interceptors: [note] }),
  );
  const refusal = (code) => ({ code });

  expect((await client.getVersion({})).version).toBe(3n);
  const dataset = { graph: new Uint8Array(rangeGraph(3)) };
  const { datasetId } = await client.getOrRegisterDataset({ dataset });
  expect(await client.getOrRegisterDataset({ dataset })).toMatchObject({ datasetId });
  expect(await client.getDatasetDef({ datasetId })).toMatchObject({ datasetDef: dataset });
  await expect(client.getDatasetDef({ datasetId: 1n })).rejects.toMatchObject(refusal(Code.NotFound));
  const cyclic = client.getOrRegisterDataset({
    dataset: { graph: graph(node("out", "MapDataset", ["out"])) },
  });
  await expect(cyclic).rejects.toThrow(
    '[invalid_argument] dataset: the graph has a cycle through node "out"',
  );

  const [worker, late] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const beat = (workerAddress, currentTasks = []) =>
    client.workerHeartbeat({ workerAddress, transferAddress: `transfer-${workerAddress}`, currentTasks });
  expect(await beat(worker, [77n])).toMatchObject({ newTasks: [], tasksToDelete: [77n] });
  const { workers } = await client.getWorkers({});
  expect(workers).toMatchObject([{ address: worker, id: expect.toSatisfy((id) => id > 0n) }]);

  const job = {
    datasetId,
    processingMode: DISTRIBUTED_EPOCH,
    jobKey: { jobName: "shared", jobNameIndex: 0n },
  };
  const [first, second] = [await client.getOrCreateJob(job), await client.getOrCreateJob(job)].map(
    ({ jobClientId }) => ({ jobClientId }),
  );
  expect(first).not.toEqual(second);
  const otherMode = client.getOrCreateJob({ ...job, processingMode: PARALLEL_EPOCHS });
  await expect(otherMode).rejects.toMatchObject(refusal(Code.FailedPrecondition));
  await expect(client.getOrCreateJob({ datasetId })).rejects.toMatchObject(refusal(Code.InvalidArgument));

  const { newTasks } = await beat(worker);
  expect(newTasks).toMatchObject([
    { datasetId, processingMode: DISTRIBUTED_EPOCH, dataset: { value: dataset } },
  ]);
  const [{ taskId, jobId }] = newTasks;
  expect(taskId).toBeLessThan(2 ** 31);
  const taskInfo = [{ workerAddress: worker, transferAddress: `transfer-${worker}`, taskId, jobId }];
  expect(await client.clientHeartbeat(second)).toMatchObject({ taskInfo, jobFinished: false });

  expect(await client.getSplit({ jobId })).toMatchObject({
    split: { dtype: 9, tensorContent: new Uint8Array(8) },
  });
  // A reply can arrive before the server has noted that it left, and a kill in between rightly fails the epoch.
  await client.getVersion({});
  await muster.restart("SIGKILL");
  await eventually(() => client.getVersion({}));
  expect((await client.getWorkers({})).workers).toEqual(workers);
  const splits = [];
  for (const repetition of [0n, 0n, 0n, 1n]) splits.push(await client.getSplit({ jobId, repetition }));
  expect(splits.map((reply) => reply.endOfSplits || numberIn(reply))).toEqual([1, 2, true, 0]);

  await client.workerUpdate({
    workerAddress: worker,
    updates: [{ taskId }, { taskId: 77n, completed: true }],
  });
  expect((await client.clientHeartbeat(first)).jobFinished).toBe(false);
  await client.workerUpdate({ workerAddress: worker, updates: [{ taskId, completed: true }] });
  expect(await client.clientHeartbeat(first)).toMatchObject({ taskInfo, jobFinished: true });
  expect((await beat(worker, [taskId])).tasksToDelete).toEqual([taskId]);
  await client.releaseJobClient(first);
  await expect(client.clientHeartbeat(first)).rejects.toMatchObject(refusal(Code.NotFound));

  // The next index is another job, here one that is read in rounds.
  const optionalNumConsumers = { case: "numConsumers", value: 1n };
  const jobKey = { jobName: "shared", jobNameIndex: 1n };
  const { jobClientId } = await client.getOrCreateJob({
    datasetId,
    processingMode: PARALLEL_EPOCHS,
    jobKey,
    optionalNumConsumers,
  });
  expect((await beat(late)).newTasks).toMatchObject([{ optionalNumConsumers }]);
  const inRound = { jobClientId, optionalCurrentRound: { case: "currentRound", value: 4n } };
  expect(await client.clientHeartbeat(inRound)).toMatchObject({
    taskInfo: { length: 1 },
    optionalBlockRound: { value: 6n },
  });
  expect(
    await client.clientHeartbeat({ ...inRound, optionalBlockedRound: { case: "blockedRound", value: 6n } }),
  ).toMatchObject({
    taskInfo: [{ startingRound: 0n }, { workerAddress: late, startingRound: 6n }],
    optionalBlockRound: { case: undefined },
  });

  expect(called).toEqual(new Set(service.methods));
});
