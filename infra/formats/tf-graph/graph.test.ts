import fc from "fast-check";
import { expect, test } from "vitest";
import { Refusal } from "../../../domain/refusal.js";
import { splitAt } from "../../../domain/tf-data/splits.js";
import { elementSpecHash } from "./element-spec.js";
import { readGraph } from "./graph.js";
import { sourcesOf } from "./sources.js";
import {
  attr,
  constant,
  field,
  graph,
  integer,
  node,
  nodeDef,
  range,
  rangeGraph,
  slices,
} from "./testing/graphs.js";

const read = (...nodes) => sourcesOf(readGraph(graph(...nodes)));
const counts = (...nodes) => read(...nodes).sources.map(({ count }) => count);

test("a range's splits are its values", () => {
  const small = fc.integer({ min: -30, max: 30 });
  fc.assert(
    fc.property(small, small, small.filter(Boolean), (start, stop, step) => {
      const [source] = read(range("out", start, stop, step)).sources;
      const values = [];
      for (let value = start; step > 0 ? value < stop : value > stop; value += step)
        values.push(BigInt(value));
      expect(Array.from({ length: Number(source.count) }, (_, at) => splitAt(source, at))).toEqual(values);
    }),
  );
  expect(counts(range("out", -(2n ** 63n), 2n ** 63n - 1n))).toEqual([2n ** 64n - 1n]);
});

test("sources are listed depth first, twice if reached twice, and without captured datasets", () => {
  const nodes = [
    ...[
      range("a", 0, 1),
      slices("b", new Uint8Array(2)),
      range("captured", 0, 9),
      node("random", "RandomDatasetV2"),
    ],
    node("map", "MapDataset", ["a:0", "captured", "^b"]),
    node("zip", "ZipDataset", ["map", "b", "map"]),
    node("pack", "Pack", ["a", "a", "a"], attr("N", integer(3, 3))),
    node("nested", "TensorSliceDataset", ["pack"]),
    node(
      "list",
      "ListDataset",
      Array(8).fill("a/0"),
      attr("output_types", field(1, integer(6, 9), integer(6, 9))),
    ),
    node("one", "TensorDataset", ["a/0"]),
    node("out", "DirectedInterleaveDataset", ["random", "zip", "nested", "list", "one"]),
  ];
  expect(counts(...nodes)).toEqual([undefined, 1n, 2n, 1n, 3n, 4n, 1n]);
});

test.each([
  ["CSVDataset", ["a/0"], 'its source "CSVDataset" cannot be split'],
  ["SnapshotDatasetV2", ["a"], "cannot pass through its SnapshotDatasetV2"],
  ["ExperimentalGroupByReducerDataset", ["a"], "cannot pass through"],
  ["DataServiceDatasetV4", ["a/0"], "cannot pass through"],
  ["RangeDataset", ["a/0", "a", "a/2"], "is not a constant"],
])("%s is registered, and cannot be split", (op, inputs, why) => {
  expect(read(range("a", 0, 1), node("out", op, inputs))).toEqual({
    sources: [],
    unsplittable: expect.stringContaining(why),
  });
});

test("a graph from TensorFlow 2.5 is split only if it has one source", () => {
  const zipFrom = (producer) =>
    read(range("a", 0, 1), node("out", "ZipDataset", ["a", "a"]), field(4, integer(1, producer)));
  expect(zipFrom(716).unsplittable).toContain("TensorFlow 2.5 can split only one");
  expect(zipFrom(808).sources).toHaveLength(2);
});

test("a very long pipeline is read, and one that doubles at each step is given up", () => {
  const chain = (length, op, inputs) =>
    Array.from({ length }, (_, at) =>
      node(at === length - 1 ? "out" : `n${at + 1}`, op, Array(inputs).fill(`n${at}`)),
    );
  expect(counts(range("n0", 0, 5), Buffer.concat(chain(20_000, "MapDataset", 1)))).toEqual([5n]);
  expect(read(range("n0", 0, 5), ...chain(80, "ZipDataset", 2)).unsplittable).toBe(
    "it has more than 10000 sources",
  );
});

test.each([
  ["no bytes", new Uint8Array(), "it is empty"],
  ["a cut", rangeGraph(3).subarray(0, 30), "the graph is damaged"],
  ["no result", range("out", 0, 1), "no _Retval"],
  ["a missing input", graph(node("out", "MapDataset", ["gone"])), 'takes "gone", which is not there'],
  ["one name twice", graph(range("out", 0, 1), node("out", "NoOp")), 'two nodes are named "out"'],
  [
    "a cycle",
    graph(node("out", "MapDataset", ["b"]), node("b", "MapDataset", ["out"])),
    "has a cycle through node",
  ],
  [
    "a cycle of control inputs",
    graph(range("out", 0, 1), node("b", "NoOp", ["^b"])),
    'a cycle through node "b"',
  ],
  ["a step of 0", graph(range("out", 0, 1, 0)), "a step of 0"],
  [
    "slices of a scalar",
    graph(constant("c", integer(1, 9)), node("out", "TensorSliceDataset", ["c"])),
    "no rows",
  ],
])("a graph with %s is refused", (_, bytes, problem) => {
  expect(() => sourcesOf(readGraph(bytes))).toThrow(problem);
});

test("any damage gives a refusal or a graph, and cleaning twice changes nothing", () => {
  const sound = graph(
    range("a", 0, 9),
    slices("b", new Uint8Array(3)),
    node("out", "ZipDataset", ["a", "b"]),
  );
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(sound.length - 1), fc.nat(255)), { maxLength: 3 }), (changes) => {
      const bytes = Buffer.from(sound);
      for (const [at, value] of changes) bytes[at] = value;
      let cleaned: Buffer;
      try {
        const result = readGraph(bytes);
        sourcesOf(result);
        cleaned = result.bytes;
      } catch (error) {
        return void expect(error).toMatchObject({ constructor: Refusal, code: "invalid" });
      }
      expect(readGraph(cleaned).bytes.equals(cleaned)).toBe(true);
    }),
    { numRuns: 1_000 },
  );
});

test("devices are cleared and tables shared, in functions too, and the rest is kept", () => {
  const [device, unknown, shared] = [
    field(4, "/job:trainer"),
    field(99, "kept"),
    attr("use_node_name_sharing", integer(5, 1)),
  ];
  const withTables = (...more) =>
    Buffer.concat([
      graph(range("out", 0, 1), node("table", "HashTableV2", [], unknown, ...more)),
      field(2, field(1, field(3, nodeDef("inner", "MutableHashTable", [], ...more))), unknown),
      unknown,
    ]);
  expect(readGraph(withTables(device, attr("use_node_name_sharing", integer(5, 0)))).bytes).toEqual(
    withTables(shared),
  );
});

test("the order of a map's entries does not tell graphs or element specs apart", () => {
  const [a, b] = [attr("a", integer(3, 1)), attr("b", integer(3, 2))];
  const cleaned = (...attrs) => readGraph(graph(node("out", "TensorDataset", [], ...attrs))).bytes;
  expect(cleaned(a, b)).toEqual(cleaned(b, a));

  const entry = (key) => field(1, field(1, key), field(2, field(13, key)));
  const hash = (kind, ...keys) => elementSpecHash(field(52, field(1, field(kind, ...keys.map(entry)))));
  expect(hash(53, "x", "y")).toBe(hash(53, "y", "x"));
  expect(hash(53, "x", "y")).not.toBe(hash(53, "x", "z"));
});
