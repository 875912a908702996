import { afterAll, describe, expect, test } from "vitest";
import { MAX_GRAPH_BYTES } from "../../infra/formats/tf-graph/graph.js";
import { graph, slices } from "../../infra/formats/tf-graph/testing/graphs.js";
import { describeBackEnds } from "../support/back-ends.js";
import { Sandbox } from "../support/muster.js";
import { pythonWith } from "../support/python.js";
import { sorted, TensorFlow, upTo } from "../support/tensorflow.js";
import { dispatcherAt, startDispatcher } from "../support/tf-data.js";
import { checkLargeGraph } from "../support/tf-data-graphs.js";

const sandbox = new Sandbox();
afterAll(() => sandbox.close());

describeBackEnds("a graph of 256 MiB", (backEnd) => {
  test("is stored once and survives a crash", async () =>
    checkLargeGraph(await backEnd(), MAX_GRAPH_BYTES - 200));
});

test("a larger graph is refused", async () => {
  const { address } = await startDispatcher();
  const dataset = { graph: graph(slices("out", new Uint8Array(MAX_GRAPH_BYTES))) };
  await expect(dispatcherAt(address).getOrRegisterDataset({ dataset })).rejects.toThrow(
    `the limit is ${MAX_GRAPH_BYTES}`,
  );
});

describe("real TensorFlow", () => {
  const pair = (python?: string) =>
    Promise.all([TensorFlow.start(sandbox, python), TensorFlow.start(sandbox, python)]);

  test("reads each kind of source as it does from its own dispatcher", async () => {
    const { muster, address } = await startDispatcher();
    const [trainers, workers] = await pair();
    const stock = await workers.call<string>("start_dispatcher", {
      work_dir: muster.path("stock"),
      fault_tolerant_mode: true,
    });
    // With one worker each, the order is fixed too.
    for (const dispatcher of [address, stock]) await workers.startWorker(dispatcher);
    const paths = JSON.stringify(
      upTo(3).map((file) => muster.write(`${file}.csv`, `x\n${file}\n${file + 5}\n`)),
    );
    const saved = muster.path("saved");
    const code = `from tensorflow.python.data.experimental.ops.distributed_save_op import distributed_save
distributed_save(Dataset.range(30), "${saved}", "${stock}")
table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(tf.range(3, dtype="int64"), [7, 8, 9]), 0)`;
    await trainers.call("execute", { code });
    const pipelines = [
      "Dataset.range(20, -20, -7)",
      "Dataset.range(0)",
      "Dataset.range(2**62, 2**62 + 3).map(lambda x: x - 2**62)",
      "Dataset.range(5, 9).enumerate()",
      "Dataset.from_tensors([1, 2])",
      "Dataset.counter().take(5)",
      "tf.data.experimental.from_list([(1, 'a'), (2, 'b'), (3, 'c')])",
      "Dataset.random(seed=1).take(4).map(lambda x: x % 1000)",
      "Dataset.from_tensor_slices({'a': [1, 2, 3], 'b': [[1], [2], [3]]})",
      // TensorFlow cannot uncompress the rows of a ragged tensor, whatever the dispatcher.
      "Dataset.from_tensor_slices(tf.ragged.constant([[1], [2, 3]])).map(tf.reduce_sum)",
      "Dataset.from_tensor_slices([Dataset.range(2), Dataset.range(3)]).flat_map(lambda d: d)",
      `tf.data.TextLineDataset(${paths})`,
      `tf.data.FixedLengthRecordDataset(${paths}, 2)`,
      `Dataset.list_files(${paths}, shuffle=False)`,
      `tf.data.experimental.make_csv_dataset(${paths}, 2, num_epochs=1, shuffle=False).map(dict)`,
      "Dataset.zip(Dataset.range(3), Dataset.range(10, 20)).repeat(3)",
      "(lambda d: Dataset.zip(d, d))(Dataset.range(4))",
      "Dataset.range(3).concatenate(Dataset.range(7, 9))",
      "Dataset.sample_from_datasets([Dataset.range(4), Dataset.range(10, 13)], seed=1)",
      "Dataset.choose_from_datasets([Dataset.range(4), Dataset.range(10, 13)], Dataset.range(2).repeat(3))",
      "Dataset.range(12).window(3).flat_map(lambda w: w.batch(3)).unbatch().filter(lambda x: x > 2).skip(1).cache()",
      "Dataset.range(4).map(table.lookup)",
      `Dataset.load("${saved}", wait=True)`,
    ];
    for (const pipeline of pipelines) {
      const [ours, theirs] = [
        await trainers.trainer(address, pipeline),
        await trainers.trainer(stock, pipeline),
      ];
      expect.soft(await ours.take(), pipeline).toEqual(await theirs.take());
    }
    await Promise.all([trainers.process.kill(), workers.process.kill()]);
  });

  test("2.5 trains on the legacy port", async () => {
    const { muster, address, api } = await startDispatcher({}, "--tf-data-legacy");
    const [trainers, workers] = await pair(
      await pythonWith({ packages: ["tensorflow-cpu==2.5.3"], version: "3.9" }),
    );
    for (const _ of upTo(2)) await workers.startWorker(address);
    expect((await api.listTfDataWorkers({})).workers).toMatchObject([{ legacy: true }, { legacy: true }]);
    const read = (pipeline, options) => trainers.read(address, pipeline, options);
    expect(await read("Dataset.range(20)", { policy: "OFF" })).toEqual(sorted([...upTo(20), ...upTo(20)]));
    expect(await read("Dataset.range(10, 210, 2).map(lambda x: x // 2 - 5)")).toEqual(upTo(100));
    expect(
      await read(
        "Dataset.from_tensor_slices(tf.reshape(tf.range(10**6), [10, -1])).map(lambda r: r[0] // 10**5)",
      ),
    ).toEqual(upTo(10));

    const zipped = read("Dataset.zip((Dataset.range(3), Dataset.range(10, 20))).map(lambda a, b: b)");
    await expect(zipped).rejects.toThrow("TensorFlow 2.5 can split only one");

    const shared = await Promise.all(
      upTo(2).map(() => trainers.trainer(address, "Dataset.range(200)", { job_name: "shared" })),
    );
    for (const _ of upTo(2))
      expect(sorted((await Promise.all(shared.map((it) => it.take()))).flat())).toEqual(upTo(200));

    const options = { policy: "OFF", job_name: "steps", num_consumers: 2 };
    const consumers = await Promise.all(
      upTo(2).map((consumer_index) =>
        trainers.trainer(address, "Dataset.range(10**6).repeat()", { ...options, consumer_index }),
      ),
    );
    const [first, second] = await Promise.all(consumers.map((it) => it.take(20)));
    expect(second).toEqual(first.map((element) => element + 1));

    const trainer = await trainers.trainer(address, "Dataset.range(500)");
    const got = await trainer.take(100);
    await muster.restart("SIGKILL");
    got.push(...(await trainer.take()));
    expect(new Set(got).size).toBe(got.length);
    expect(got.length).toBeGreaterThanOrEqual(498);
    await Promise.all([trainers.process.kill(), workers.process.kill()]);
  });
});
