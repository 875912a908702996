// Today's protocol, without TensorFlow.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Code } from "@connectrpc/connect";
import { expect, test } from "vitest";
import {
  constant,
  field,
  graph,
  integer,
  node,
  rangeGraph,
} from "../../../infra/formats/tf-graph/testing/graphs.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { eventually, freePort } from "../../support/muster.js";
import { person } from "../../support/people.js";
import { dispatcherAt, numberIn, startDispatcher, startIteration } from "../../support/tf-data.js";
import { checkLargeGraph } from "../../support/tf-data-graphs.js";

const SNAPPY = 2;

describeBackEnds("a graph that is larger than a batch", (backEnd) => {
  test("is stored once, survives a crash and stays out of tails", async () =>
    checkLargeGraph(await backEnd(), 3e6));
});

test("datasets, jobs and splits, and what muster tf-data shows of them", async () => {
  const { muster, address, latest } = await startDispatcher();
  const dispatcher = dispatcherAt(address);
  const metadata = { elementSpec: Uint8Array.of(1, 2), compression: SNAPPY, cardinality: 3n };
  const named = { dataset: { graph: rangeGraph(3) }, metadata, datasetId: "mine" };
  await dispatcher.getOrRegisterDataset(named);
  expect(
    await dispatcher.getOrRegisterDataset({ ...named, dataset: { graph: rangeGraph(4) } }),
  ).toMatchObject({ datasetId: "mine" });
  const changed = dispatcher.getOrRegisterDataset({ ...named, metadata: { ...metadata, cardinality: 4n } });
  await expect(changed).rejects.toThrow("already registered with another cardinality");
  expect(await dispatcher.getDataServiceMetadata({ datasetId: "mine" })).toMatchObject({ metadata });
  for (const disableCompressionAtRuntime of [true, false]) {
    const { decision } = await dispatcher.disableCompressionAtRuntime({
      datasetId: "mine",
      disableCompressionAtRuntime,
    });
    expect(decision).toEqual({ case: "compressionDisabledAtRuntime", value: true });
  }
  const damaged = dispatcher.getOrRegisterDataset({ dataset: { graph: rangeGraph(3).subarray(0, 25) } });
  await expect(damaged).rejects.toThrow("[invalid_argument] dataset: the graph is damaged");
  await expect(dispatcher.getOrCreateJob({ datasetId: "mine", numConsumers: 0n })).rejects.toThrow(
    "num_consumers: is 0",
  );

  const { datasetId, iterationClientId } = await startIteration(dispatcher, rangeGraph(200), "train");
  await expect(dispatcher.getOrCreateJob({ datasetId, jobName: "train" })).rejects.toThrow(
    'job "train" has sharding policy DYNAMIC, and cannot be joined with sharding policy OFF',
  );
  const workerAddress = `127.0.0.1:${await freePort()}`;
  const transferServers = [{ protocol: "grpc", address: workerAddress, compatibilityInfo: Uint8Array.of(7) }];
  await dispatcher.workerHeartbeat({
    workerAddress,
    workerTags: ["COLOCATED"],
    workerUid: 5n,
    transferServers,
  });
  const { taskInfo } = await dispatcher.clientHeartbeat({ iterationClientId });
  expect(taskInfo).toMatchObject([{ workerTags: ["COLOCATED"], workerUid: 5n, transferServers }]);
  const { iterationId } = await latest();
  const splits = await Promise.all(Array.from({ length: 120 }, () => dispatcher.getSplit({ iterationId })));
  expect(splits.map(numberIn).sort((a, b) => a - b)).toEqual([...Array(120).keys()]);

  expect(await muster.ok(["tf-data"])).toMatch(
    new RegExp(`${iterationId} +train +1 +dynamic +running +120/200 +1 +1 +0 `),
  );
  expect(await muster.ok(["tf-data", "show", String(iterationId)])).toMatch(
    /120\/200 of RangeDataset.*127\.0\.0\.1:\d+ +\d+ +running/s,
  );
  expect((await muster.json(["tf-data", "show", "train"])).iterationId).toBe(String(iterationId));
  expect((await muster.cli(["tf-data", "show", "trian"])).stderr).toContain('no tf.data job named "trian"');
  expect((await muster.cli(["tf-data", "delete", "train"])).stderr).toContain("tf-data show JOB_NAME");
  expect(await muster.ok(["tf-data", "workers"])).toMatch(/current +ready +1 +- +COLOCATED/);
  expect((await muster.json(["tf-data", "datasets", "--limit", "1"])).datasets).toMatchObject([
    { datasetId },
  ]);
  expect((await muster.cli(["tf-data", "delete", datasetId])).stderr).toContain("a trainer holds iteration");
  await dispatcher.releaseIterationClient({ iterationClientId });
  await muster.ok(["tf-data", "delete", datasetId]);
  await dispatcher.getOrCreateJob({ datasetId: "mine", jobName: "train" });
  expect((await latest()).reason).toBe("its dataset was deleted");

  // A snapshot is waited for, and split by its chunks.
  const path = muster.path("saved");
  const snapshot = graph(
    constant("path", integer(1, 7), field(8, path)),
    node("out", "ListSnapshotChunksDataset", ["path"]),
  );
  await expect(startIteration(dispatcher, snapshot)).rejects.toThrow("the server cannot read the snapshot");
  for (const name of ["chunk_1_0_5", "chunk_0_1_5", "chunk_0_0_5", "partial.tmp"])
    muster.write(`saved/chunks/${name}`, "");
  await expect(startIteration(dispatcher, snapshot)).rejects.toMatchObject({ code: Code.Unavailable });
  muster.write("saved/DONE", "");
  await startIteration(dispatcher, snapshot);
  const request = { iterationId: (await latest()).iterationId };
  for (const name of ["chunk_0_0_5", "chunk_1_0_5", "chunk_0_1_5"]) {
    expect(`${Buffer.from((await dispatcher.getSplit(request)).split.tensorContent)}`).toContain(
      `${path}/chunks/${name}`,
    );
  }
  expect((await dispatcher.getSplit(request)).endOfSplits).toBe(true);
});

test("what falls silent or is unused is removed, also after a restart", async () => {
  const timeouts = ["worker-timeout", "client-timeout", "retention"].flatMap((name) => [
    `--tf-data-${name}`,
    "300ms",
  ]);
  const { muster, address, api, latest } = await startDispatcher();
  const dispatcher = dispatcherAt(address);
  const { iterationClientId } = await startIteration(dispatcher, rangeGraph(5));
  await dispatcher.workerHeartbeat({ workerAddress: `127.0.0.1:${await freePort()}` });
  await dispatcher.clientHeartbeat({ iterationClientId });
  await muster.server.kill();
  await muster.start(timeouts);
  await eventually(async () => (await api.listTfDataDatasets({})).datasets.length === 0);
  expect(await latest()).toMatchObject({ reason: "no trainer was reading it", clientCount: 0, lossCount: 1 });
  expect((await api.listTfDataWorkers({ includeDropped: true })).workers).toMatchObject([
    { dropped: true, taskCount: 0 },
  ]);
});

test("a relay needs the group tf-data, and a split that it asks for is not lost in a crash", async () => {
  const { muster, latest } = await startDispatcher();
  const relayOf = async (user, groups) => {
    const relay = muster.spawn(["relay", "--tf-data"], { env: (await person(muster, user, { groups })).env });
    return dispatcherAt(await relay.until(() => /^(\S+)\n/.exec(relay.stdout)?.[1]));
  };
  await expect((await relayOf("eve", [])).getVersion({})).rejects.toThrow("a member of group tf-data");
  const dispatcher = await relayOf("ada", ["tf-data"]);
  await startIteration(dispatcher, rangeGraph(400));
  const { iterationId } = await latest();
  const got = [];
  let restarted: Promise<void>;
  async function worker() {
    for (;;) {
      const reply = await dispatcher.getSplit({ iterationId });
      if (reply.endOfSplits) return;
      if (got.push(numberIn(reply)) === 100) restarted = muster.restart("SIGKILL");
    }
  }
  await Promise.all(Array.from({ length: 32 }, worker));
  await restarted;
  expect(got.sort((a, b) => a - b)).toEqual([...Array(400).keys()]);
});

test("a user's datasets and workers are closed to another, and an admin must name their owner", async () => {
  const { muster } = await startDispatcher();
  const [ada, eve] = await Promise.all(
    ["ada", "eve"].map(async (user) => {
      const { env } = await person(muster, user, { groups: ["tf-data"] });
      const relay = muster.spawn(["relay", "--tf-data"], { env });
      return { env, calls: dispatcherAt(await relay.until(() => /^(\S+)\n/.exec(relay.stdout)?.[1])) };
    }),
  );
  const workerAddress = `127.0.0.1:${await freePort()}`;
  await ada.calls.workerHeartbeat({ workerAddress });
  await expect(eve.calls.workerHeartbeat({ workerAddress })).rejects.toThrow("another user's worker");
  const { datasetId, jobId, iterationClientId } = await startIteration(ada.calls, rangeGraph(3));
  const [{ iterationId }] = (await ada.calls.workerHeartbeat({ workerAddress })).newTasks;
  for (const call of [
    () => eve.calls.getDatasetDef({ datasetId }),
    () => eve.calls.getOrCreateIteration({ jobId }),
    () => eve.calls.releaseIterationClient({ iterationClientId }),
    () => eve.calls.getSplit({ iterationId }),
  ])
    await expect(call()).rejects.toMatchObject({ code: Code.NotFound });
  await ada.calls.releaseIterationClient({ iterationClientId });
  const deletion = ["tf-data", "delete", datasetId, "--owner", "ada"];
  expect((await muster.cli(deletion, { env: eve.env })).stderr).toContain("only an admin may");
  await muster.ok(deletion);
});

test("splits that a crash kept from leaving the server's own port are given out again", async () => {
  const { muster, address, latest } = await startDispatcher();
  const dispatcher = dispatcherAt(address);
  const { iterationClientId } = await startIteration(dispatcher, rangeGraph(9));
  const { iterationId } = await latest();
  const next = async () => numberIn(await dispatcher.getSplit({ iterationId }));
  const mark = join(muster.serverDir, "tf-data-sent");
  /** Leaves the server's directory as a crash would, just after a run was recorded. */
  async function crashBeforeSending(markThen: (before: string) => string) {
    await next();
    await dispatcher.getVersion({});
    const before = readFileSync(mark, "latin1");
    const unsent = await next();
    await muster.server.kill();
    writeFileSync(mark, markThen(before));
    await muster.start();
    await eventually(() => dispatcher.getVersion({}));
    return unsent;
  }
  const unsent = await crashBeforeSending((before) => before);
  expect([await next(), await next()]).toEqual([unsent, unsent + 1]);
  await dispatcher.clientHeartbeat({ iterationClientId });

  const unsure = await crashBeforeSending((before) => before.split(" ")[0]);
  expect(await next()).toBe(unsure + 1);
  await expect(dispatcher.clientHeartbeat({ iterationClientId })).rejects.toThrow(
    /data_loss.* the server stopped while it sent 1 split,/,
  );
});
