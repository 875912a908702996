import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ResourceGraphSchema, SubsystemSchema } from "../../gen/muster/v1/federation_pb.js";
import { readResourceGraph } from "../../infra/formats/resource-graph.js";
import { fold } from "./fold.js";
import type { Request, Requirement } from "./jobspec.js";
import { shortageOf } from "./match.js";
import { compareVersions } from "./requirements.js";
import { ask, graphOf, SMALL_CLUSTER, some } from "./testing/graphs.js";

const folded = (text: string) => fold(readResourceGraph(text, ""), []);
const requiring = (request: Request, ...requires: Requirement[]) => ({ ...request, requires });

const SPLIT = ", and finds too few: a slot cannot span nodes";

describe("on three nodes of twelve cores", () => {
  const graph = folded(SMALL_CLUSTER);
  test.each<[Request[], string | undefined]>([
    [[ask(3, "node", ask(12, "core"))], undefined],
    [[ask(1, "node", ask(13, "core"))], 'it asks for 13 "core" in one "node", and finds 12'],
    [[ask(1, "node", ask(36, "core"))], 'it asks for 36 "core" in one "node", and finds 12'],
    [[ask(4, "slot", ask(1, "node"))], 'it asks for 4 "node", and finds 3'],
    [[ask(25, "slot", ask(1, "node"))], 'it asks for 25 "node", and finds 3'],
    [[ask(1, "rack", ask(4, "node"))], 'it asks for 4 "node" in one "rack", and finds 3'],
    [[ask(1, "cluster", ask(18, "slot", ask(2, "core")))], undefined],
    [[ask(1, "slot", ask(13, "core"))], `it asks for 1 slot of 13 "core"${SPLIT}`],
    [[ask(6, "slot", ask(5, "core"))], undefined],
    [
      [ask(1, "rack", ask(7, "slot", ask(5, "core")))],
      `it asks for 7 slots of 5 "core" in one "rack"${SPLIT}`,
    ],
    [[ask(3, "slot", ask(7, "core")), ask(3, "slot", ask(5, "core"))], undefined],
    [
      [ask(3, "slot", ask(7, "core")), ask(1, "slot", ask(6, "core"))],
      'there is too little "core" for all that ask for it',
    ],
    [[ask(1, "xor_slot", ask(1, "gpu")), ask(2, "xor_slot", ask(12, "core"))], undefined],
    [
      [ask(1, "xor_slot", ask(1, "gpu")), ask(4, "xor_slot", ask(12, "core"))],
      'it asks for 1 "gpu", and finds 0',
    ],
    [[ask(1, "node", ask(1, "gpu"))], 'it asks for 1 "gpu" in one "node", and finds 0'],
    [[ask(2, "node", ask(1, "core")), ask(2, "node", ask(2, "core"))], 'it asks for 4 "node", and finds 3'],
    [[ask(2, "node", ask(10, "core")), ask(16, "core")], undefined],
    [
      [ask(2, "node", ask(10, "core")), ask(17, "core")],
      'there is too little "core" for all that ask for it',
    ],
  ])("%j", (resources, shortage) => {
    expect(shortageOf(graph, resources)).toBe(shortage);
  });
});

test("a shortage says how many would do, and what the others lack", () => {
  const graph = folded(
    graphOf(some(2, "node", some(4, "gpu")), some(5, "node", some(2, "gpu")), some(1, "node")),
  );
  expect(shortageOf(graph, [ask(3, "node", ask(4, "gpu"))])).toBe(
    'it asks for 3 "node", and finds 2 that will do; of the others, it asks for 4 "gpu" in one "node", and finds 2',
  );
});

test("a slot's cores and GPUs are in one node, and what no node has may be beside it", () => {
  const graph = folded(
    graphOf(some(1, "node", some(2, "core")), some(1, "node", some(1, "gpu")), some(1, "ssd")),
  );
  expect(shortageOf(graph, [ask(1, "slot", ask(1, "core"), ask(1, "gpu"))])).toContain("cannot span nodes");
  expect(shortageOf(graph, [ask(1, "slot", ask(2, "core"), ask(1, "ssd"))])).toBeUndefined();
});

test("a graph with no rack counts as one rack", () => {
  const graph = folded(graphOf(some(2, "node", some(2, "core"))));
  expect(shortageOf(graph, [ask(1, "rack", ask(2, "node", ask(2, "core")))])).toBeUndefined();
  expect(shortageOf(graph, [ask(2, "rack")])).toBe('it asks for 2 "rack", and finds 1');
});

test("pools add up, in whatever unit each side counts them", () => {
  const pools = [
    { type: "memory", count: 2, size: 8, unit: "GB" },
    { type: "memory", size: 500, unit: "MB" },
  ];
  const graph = folded(graphOf(some(1, "node", ...pools)));
  const memory = (count: number, unit: string) => [ask(1, "node", { ...ask(count, "memory"), unit })];
  expect(shortageOf(graph, memory(16_500, "MB"))).toBeUndefined();
  expect(shortageOf(graph, memory(16, "GiB"))).toBe(
    'it asks for 17180 MB of "memory" in one "node", and finds 16500',
  );
  expect(shortageOf(graph, memory(1, "W"))).toBe('it asks for "memory" in "W", which is counted in "MB"');
});

test("a requirement tests what a subsystem attaches", () => {
  const graph = readResourceGraph(SMALL_CLUSTER, "");
  const attachedTo = [graph.vertices.findIndex(({ type }) => type === "node")];
  const vertices = [{ fields: { version: "0.10.2" }, attachedTo }];
  const withSpack = fold(graph, [create(SubsystemSchema, { name: "spack", vertices })]);
  const range = (min: string, max: string) => ({ subsystem: "spack", field: "version", min, max });
  expect(shortageOf(withSpack, [requiring(ask(1, "node"), range("0.9", "0.10.2"))])).toBeUndefined();
  expect(
    shortageOf(withSpack, [ask(1, "node", requiring(ask(2, "slot", ask(1, "core")), range("0.9", "1")))]),
  ).toBeUndefined();
  expect(shortageOf(withSpack, [requiring(ask(2, "node"), range("0.9", "1"))])).toContain(
    "finds 1 that will do",
  );
  expect(shortageOf(withSpack, [requiring(ask(1, "node"), range("0.1", "0.9"))])).toBe(
    'it asks for "node" with "version" from 0.1 up to 0.9 in subsystem "spack", and finds none',
  );
});

test("versions are ordered as semantic versions are", () => {
  const ordered = [
    "0.9",
    "1.0.0-alpha",
    "1.0.0-alpha.1",
    "1.0.0-alpha.beta",
    "1.0.0-beta.2",
    "1.0.0-beta.11",
    "v1",
    "1.0.1",
  ];
  expect(ordered.toReversed().sort(compareVersions)).toEqual(ordered);
});

test("several kinds of job share a thousand nodes, and a hopeless search is cut short", () => {
  const graph = folded(graphOf(some(1_000, "node", some(2, "socket", some(4, "core")))));
  const kinds = (count: number) => [2, 4, 6, 8].map((cores) => ask(count, "node", ask(cores, "core")));
  expect(shortageOf(graph, kinds(250))).toBeUndefined();
  expect(shortageOf(graph, kinds(251))).toBe('it asks for 1004 "node", and finds 1000');
  const slots = (count: number) => shortageOf(graph, [ask(count, "slot", ask(3, "core"))]);
  expect([slots(2_000), slots(2_001)]).toEqual([undefined, expect.stringContaining("cannot span")]);
  const choices = Array.from({ length: 12 }, (_, at) =>
    ask(1, `t${at}`, ask(1, "xor_slot", ask(1, "a")), ask(1, "xor_slot", ask(1, "b"))),
  );
  expect(() => shortageOf(graph, choices)).toThrow("too many ways");
  expect(() => shortageOf(graph, [...kinds(200), ask(3_000, "core")])).toThrow("too many ways");
});

interface Vertex {
  type: string;
  size: number;
  marked: boolean;
  children: Vertex[];
}

/** Tries every way to give each copy of each request a unit of its own. Undefined if there are too many. */
function bruteForce(root: Vertex, requests: readonly Request[]): boolean | undefined {
  let steps = 2_000;
  const left = new Map<Vertex, number>();
  const below = (vertex: Vertex): Vertex[] => vertex.children.flatMap((child) => [child, ...below(child)]);
  type Goal = { request: Request; count: number; among: Vertex[] };
  const inNodes = new Set(
    below(root).flatMap((each) => (each.type === "node" ? below(each).map(({ type }) => type) : [])),
  );
  const isTask = ({ children: [child] }: Request, among: Vertex[]) =>
    among.includes(root) && inNodes.has(child.type);
  const goalsOf = (all: readonly Request[], among: Vertex[], times = 1): Goal[] =>
    all.flatMap((request) =>
      request.type === "slot" && !isTask(request, among)
        ? goalsOf(request.children, among, times * request.count)
        : { request, count: times * request.count, among },
    );
  function solve([goal, ...rest]: Goal[]): boolean {
    if (!goal || --steps < 0) return true;
    const { request, count, among } = goal;
    if (count === 0) return solve(rest);
    return among.some((vertex, index) => {
      if (request.type === "slot") {
        const others = { request, count: count - 1, among: among.slice(index) };
        return (
          vertex.type === "node" && solve([...goalsOf(request.children, below(vertex)), others, ...rest])
        );
      }
      const units = left.get(vertex) ?? (vertex.children.length > 0 ? 1 : vertex.size);
      if (units === 0 || vertex.type !== request.type || (request.requires.length > 0 && !vertex.marked))
        return false;
      left.set(vertex, units - 1);
      const others = { request, count: count - 1, among: among.slice(index) };
      const solved = solve([...goalsOf(request.children, below(vertex)), others, ...rest]);
      left.set(vertex, units);
      return solved;
    });
  }
  const solved = solve(goalsOf(requests, [root, ...below(root)]));
  return steps < 0 ? undefined : solved;
}

function foldTree(root: Vertex) {
  const order: { vertex: Vertex; parent?: number }[] = [{ vertex: root }];
  for (const [parent, { vertex }] of order.entries())
    order.push(...vertex.children.map((child) => ({ vertex: child, parent })));
  const vertices = order.map(({ vertex: { type, size }, parent }) => ({ type, size: BigInt(size), parent }));
  const attachedTo = order.flatMap(({ vertex }, index) => (vertex.marked ? index : []));
  return fold(create(ResourceGraphSchema, { vertices }), [
    create(SubsystemSchema, { name: "s", vertices: [{ attachedTo }] }),
  ]);
}

test.each([
  ["layered", [["node"], ["socket", "socket", "gpu", "core"], ["core", "core", "gpu"]]],
  [
    "nested",
    [
      ["a", "b"],
      ["a", "b"],
      ["a", "b", "c"],
    ],
  ],
])("agrees with brute force on %s graphs", (_, layers) => {
  const vertices = (level: number): fc.Arbitrary<Vertex[]> => {
    const types = layers[level];
    if (!types) return fc.constant([]);
    const vertex = fc.record({
      type: fc.constantFrom(...types),
      size: fc.integer({ min: 1, max: 2 }),
      marked: fc.boolean(),
      children: vertices(level + 1),
    });
    // Copies make the graph fold.
    return fc
      .array(fc.tuple(vertex, fc.integer({ min: 1, max: 2 })), {
        minLength: level === 0 ? 1 : 0,
        maxLength: 2,
      })
      .map((pairs) =>
        pairs.flatMap(([each, copies]) =>
          Array.from({ length: copies }, () => JSON.parse(JSON.stringify(each))),
        ),
      );
  };
  const request = (level: number): fc.Arbitrary<Request> =>
    fc
      .record({
        type: fc.constantFrom(...layers.slice(level).flat()),
        count: fc.constantFrom(1, 1, 2, 3),
        requires: fc.constantFrom([], [], [], [{ subsystem: "s" }]),
        children:
          level < 2
            ? fc.oneof(fc.constant([]), fc.array(request(level + 1), { maxLength: 2 }))
            : fc.constant([]),
        slots: fc.constantFrom(0, 0, 0, 0, 2),
      })
      .map(({ slots, ...own }) => (slots ? ask(slots, "slot", own) : own));
  const seen = { matched: 0, refused: 0, contested: 0 };
  fc.assert(
    fc.property(vertices(0), fc.array(request(0), { minLength: 8, maxLength: 8 }), (children, offers) => {
      const root = { type: "rack", size: 1, marked: false, children };
      const graph = foldTree(root);
      // Keeping what fits fills the graph up, and that is where requests compete.
      let kept: Request[] = [];
      for (const offer of offers) {
        const requests = [...kept.slice(-2), offer];
        const shortage = shortageOf(graph, requests);
        const fits = bruteForce(root, requests);
        if (fits === undefined) continue;
        expect(shortage === undefined).toBe(fits);
        seen[shortage ? (shortage.includes("for all that ask") ? "contested" : "refused") : "matched"]++;
        if (!shortage) kept = requests;
      }
    }),
    { numRuns: 2_000 },
  );
  expect(Math.min(seen.matched, seen.refused)).toBeGreaterThan(400);
  expect(seen.contested).toBeGreaterThan(20);
});
