// The newest TensorFlow, as trainers and workers.

import { rmSync } from "node:fs";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { TfDataService } from "../../../gen/muster/v1/tf_data_service_pb.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { kafkaAvailable, kafkaBrokers } from "../../support/kafka.js";
import { eventually, Sandbox } from "../../support/muster.js";
import { startReplicas } from "../../support/replicas.js";
import { sorted, TensorFlow, tensorflowPython, upTo } from "../../support/tensorflow.js";
import { startDispatcher } from "../../support/tf-data.js";

const sandbox = new Sandbox();
let trainers: TensorFlow;
let workers: TensorFlow;

beforeAll(async () => {
  await tensorflowPython();
  [trainers, workers] = await Promise.all([TensorFlow.start(sandbox), TensorFlow.start(sandbox)]);
});
afterEach(() => workers.call("stop_servers"));
afterAll(() => sandbox.close());

describeBackEnds("kill -9 of the server in a dynamic epoch", (backEnd) => {
  test("repeats no element, and loses none unless the trainers are told", async () => {
    const [ELEMENTS, WORKERS, KILLS] = [500, 2, 2];
    const { muster, address, latest } = await startDispatcher(await backEnd());
    for (const _ of upTo(WORKERS)) await workers.startWorker(address);
    const pair = await Promise.all(
      upTo(2).map(() => trainers.trainer(address, `Dataset.range(${ELEMENTS})`, { job_name: "shared" })),
    );
    const got = [];
    const take = (count) =>
      Promise.all(pair.map((trainer) => trainer.take(count).then((some) => void got.push(...some), String)));
    for (const _ of upTo(KILLS)) {
      const [before, reading] = [got.length, take(100)];
      await eventually(
        async () => (await latest()).progress[0].issued > before + 20 || (await latest()).reason,
      );
      await muster.restart("SIGKILL");
      await reading;
    }
    const errors = await take(undefined);
    expect(new Set(got).size).toBe(got.length);
    // Only a kill in the instant in which replies are written leaves their fate unknown.
    if ((await latest()).reason)
      expect(errors.join()).toMatch(/DataLossError.*the server stopped while it sent/s);
    else expect(sorted(got)).toEqual(upTo(ELEMENTS));
  });
});

test.skipIf(!kafkaAvailable)("an epoch behind a relay goes through a failover whole", async () => {
  const replicas = await startReplicas({ kafka: await kafkaBrokers(), args: ["--tf-data", "127.0.0.1:0"] });
  onTestFinished(() => replicas.close());
  const [writer, [follower]] = [await replicas.writer(), await replicas.followers()];
  const relay = follower.spawn([
    "relay",
    "--tf-data",
    "--address",
    [writer, ...(await replicas.followers())].map(({ address }) => address).join(","),
    "--token",
    replicas.token,
  ]);
  const relayed = await relay.until(() => /^(\S+)\n/.exec(relay.stdout)?.[1]);
  const followersPort = /grpc:\/\/([\d.:]+)/.exec(follower.server.stderr)[1];
  for (const address of [relayed, followersPort]) await workers.startWorker(address);

  const trainer = await trainers.trainer(relayed, "Dataset.range(300)");
  const reading = trainer.take(250);
  const api = follower.client(TfDataService);
  await eventually(async () => (await api.listTfDataIterations({})).iterations[0].progress[0].issued > 20);
  await writer.server.kill();
  expect(sorted([...(await reading), ...(await trainer.take())])).toEqual(upTo(300));
});

test("with --tf-data-allow-loss, a killed worker holds up neither its epoch, the next, nor a coordinated read", async () => {
  const doomed = await TensorFlow.start(sandbox);
  const { muster, address, api, latest } = await startDispatcher({
    args: ["--tf-data-worker-timeout", "5s", "--tf-data-allow-loss"],
  });
  await workers.startWorker(address);
  const steps = "Dataset.range(10**6).repeat()";
  const consumers = await Promise.all(
    upTo(2).map((consumer_index) =>
      trainers.trainer(address, steps, {
        policy: "OFF",
        job_name: "steps",
        num_consumers: 2,
        consumer_index,
      }),
    ),
  );
  const stepTogether = async () => {
    const [first, second] = await Promise.all(consumers.map((consumer) => consumer.take(20)));
    expect(second).toEqual(first.map((element) => element + 1));
    return first;
  };
  await stepTogether();
  const { iterationId } = await latest();
  const victim = await doomed.startWorker(address);
  // The new worker's elements begin at 0.
  while (!(await stepTogether()).includes(0));

  const files = "Dataset.range(10).flat_map(lambda i: Dataset.range(i * 100, i * 100 + 100))";
  const trainer = await trainers.trainer(address, files, { job_name: "epochs" });
  const got = await trainer.take(1);
  while ((await latest()).progress[0].issued < 2n) got.push(...(await trainer.take(1)));
  await doomed.process.kill();
  got.push(...(await trainer.take()));
  expect(new Set(got).size).toBe(got.length);
  expect(got.length).toBeGreaterThanOrEqual(900);
  expect(got.length).toBeLessThan(1_000);
  const loss = `worker ${victim} fell silent and was dropped; its unread splits were lost`;
  expect(await muster.ok(["tf-data", "show", String((await latest()).iterationId)])).toContain(loss);
  expect(await muster.ok(["audit"])).toContain(loss);
  expect(sorted(await trainer.take())).toEqual(upTo(1_000));

  for (const _ of upTo(3)) await stepTogether();
  expect((await api.getTfDataIteration({ iterationId })).lossCount).toBe(1);
  for (const consumer of consumers) await consumer.close();
});

test("a worker that outlives a wiped server serves only the new dataset", async () => {
  const { muster, address, api, latest } = await startDispatcher();
  await workers.startWorker(address);
  const old = await trainers.trainer(address, "Dataset.range(1000, 10**6)", { policy: "OFF" });
  await old.take(5);
  const [oldTask] = (await latest()).tasks;
  await muster.server.kill();
  rmSync(muster.serverDir, { recursive: true });
  await muster.start();

  expect(await trainers.read(address, "Dataset.range(50)", { policy: "OFF" })).toEqual(upTo(50));
  expect((await latest()).tasks[0].taskId).not.toBe(oldTask.taskId);
  expect((await api.listTfDataWorkers({})).workers).toHaveLength(1);
  await old.close();
});

test("every static policy, compression, the cache, large graphs and refusals", async () => {
  const { muster, address, api } = await startDispatcher({
    args: ["--tf-data-workers", "127.0.0.1:%port%,127.0.0.1"],
  });
  for (const _ of upTo(2)) await workers.startWorker(address);
  const read = (pipeline, options) => trainers.read(address, pipeline, options);
  const paths = upTo(4).map((file) =>
    muster.write(
      `${file}.txt`,
      upTo(5)
        .map((line) => file * 5 + line)
        .join("\n"),
    ),
  );
  const lines = `tf.data.TextLineDataset(${JSON.stringify(paths)}).map(tf.strings.to_number)`;
  for (const policy of ["FILE", "DATA", "FILE_OR_DATA", "DYNAMIC"])
    expect(await read(lines, { policy })).toEqual(upTo(20));
  const hinted = "Dataset.range(20).shard(tf.data.experimental.SHARD_HINT, tf.data.experimental.SHARD_HINT)";
  expect(await read(hinted, { policy: "HINT" })).toEqual(upTo(20));
  await expect(workers.startWorker(address)).rejects.toThrow("no free place");

  for (const compression of [null, "AUTO"])
    expect(await read("Dataset.range(20)", { compression })).toEqual(upTo(20));
  const large =
    "Dataset.from_tensor_slices(tf.reshape(tf.range(6_000_000), [20, -1])).map(lambda row: row[0] // 300_000)";
  expect(await read(large)).toEqual(upTo(20));
  expect((await api.listTfDataDatasets({})).datasets[0].graphBytes).toBeGreaterThan(24e6);

  for (const trainer_id of ["first", "second"]) {
    const trainer = await trainers.trainer(address, "Dataset.range(10**6).repeat()", {
      policy: "OFF",
      job_name: "cached",
      trainer_id,
    });
    expect(await trainer.take(20)).toContain(0);
    await trainer.close();
  }

  const csv = `tf.data.experimental.CsvDataset(${JSON.stringify(paths[0])}, [0])`;
  await expect(read(csv)).rejects.toThrow(/UnimplementedError.*its source "CSVDataset\w*" cannot be split/s);
  const code = `from tensorflow.python.data.experimental.ops.distributed_save_op import distributed_save
distributed_save(Dataset.range(3), "${muster.path("saved")}", "${address}")`;
  await expect(trainers.call("execute", { code })).rejects.toThrow("does not write distributed snapshots");
});
