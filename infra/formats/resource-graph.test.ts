import fc from "fast-check";
import { expect, test } from "vitest";
import { graphTotals } from "../../domain/federation/fold.js";
import { jgfOf, SMALL_CLUSTER, some } from "../../domain/federation/testing/graphs.js";
import { Refusal } from "../../domain/refusal.js";
import { readResourceGraph, readSubsystemGraph } from "./resource-graph.js";

const read = (text: string) => readResourceGraph(text, "nodes");

/** Such as "a>b b>c". */
function linked(ids: string, links: string, metadata: object = {}) {
  const nodes = Object.fromEntries(ids.split(" ").map((id) => [id, { metadata }]));
  const edges = links.split(" ").map((link) => ({ source: link.split(">")[0], target: link.split(">")[1] }));
  return JSON.stringify({ graph: { nodes, edges } });
}

test("Rainbow's form, Flux's form and a file as Windows saves it read alike", () => {
  const { nodes, edges } = jgfOf(some(2, "node", some(3, "core"))).graph;
  const rainbow = read(JSON.stringify({ graph: { nodes, edges } }));
  expect(graphTotals(rainbow)).toEqual({ cluster: "1", node: "2", core: "6" });
  const listed = Object.entries(nodes)
    .map(([id, { metadata }]) => ({ id: Number(id), metadata }))
    .reverse();
  const named = edges.map(({ relation, ...ends }) => ({
    ...ends,
    metadata: { name: { containment: relation } },
  }));
  const bare = edges.flatMap(({ relation, ...ends }) =>
    relation === "in" ? [] : { ...ends, metadata: { subsystem: "containment" } },
  );
  expect(read(JSON.stringify({ graph: { nodes: listed, edges: named } }))).toEqual(rainbow);
  expect(read(JSON.stringify({ scheduling: { graph: { nodes: listed, edges: bare } } }))).toEqual(rainbow);
  const saved = JSON.stringify({ Graph: { nodes, edges } }, null, 2)
    .replaceAll('"core"', '"Core"')
    .replace("contains", "Ｃontains.");
  expect(read(`\ufeff// ours\n${saved}`.replaceAll("\n", "\r\n"))).toEqual(rainbow);
});

const chain = Array.from({ length: 40 }, (_, index) => `v${index}`);

test.each([
  [linked("r a b", "r>a a>b b>a"), /cycle: vertex "[ab]"/],
  [linked("r a b c", "r>c a>b b>a"), /cycle: vertex "[ab]"/],
  [linked("r a", "r>a a>a"), 'cycle: vertex "a"'],
  [linked("r a", "r>a a>ghost"), 'dangling: there is no vertex "ghost"'],
  [linked("r a", "r>a ghost>a"), 'dangling: there is no vertex "ghost"'],
  [
    linked(
      chain.join(" "),
      chain
        .slice(1)
        .map((id, index) => `v${index}>${id}`)
        .join(" "),
    ),
    "too deep",
  ],
  [linked("r a b", "r>a"), "more than one root"],
  [linked("r a b", "r>a r>b a>b"), "contained by both"],
  [linked("r a", "r>a", { size: -1 }), "not a whole number"],
  [SMALL_CLUSTER.replace('"5":{', '"4":{'), 'the key "4" is given twice'],
  [SMALL_CLUSTER.replace("contains", "contians"), 'did you mean "contains"'],
  [SMALL_CLUSTER.slice(0, -9), "not valid JSON"],
  ["[".repeat(100_000), "nested more than"],
  ['{"graph":{"nodes":{"0":{}}}}', 'no "contains" edges'],
  ["{}", 'the key "graph"'],
  ["", "is empty"],
])("bad graph %# is refused by its cause", (text, cause) => {
  expect(() => read(text)).toThrow(cause);
});

test.each([
  ["a subsystem", (name) => ({ metadata: { subsystem: name } })],
  ["a relation too", (name) => ({ relation: "contains", metadata: { subsystem: name } })],
  ["a name", (name) => ({ metadata: { name: { [name]: name === "power" ? "feeds" : "contains" } } })],
])("a second hierarchy whose edges have %s is left out", (_, tag) => {
  const nodes = ["cluster", "node", "core", "panel", "watt"].map((id) => ({ id, metadata: { type: id } }));
  const edges = [
    ["cluster", "node", "containment"],
    ["node", "core", "containment"],
    ["panel", "node", "power"],
    ["node", "watt", "power"],
  ].map(([source, target, name]) => ({ source, target, ...tag(name) }));
  expect(graphTotals(read(JSON.stringify({ graph: { nodes, edges } })))).toEqual({
    cluster: "1",
    node: "1",
    core: "1",
  });
});

test("with no relation, the paths tell an edge that points up", () => {
  const { nodes, edges } = jgfOf(some(2, "node", some(3, "core"))).graph;
  const bare = edges.map(({ source, target }) => ({ source, target }));
  expect(graphTotals(read(JSON.stringify({ graph: { nodes, edges: bare } })))).toMatchObject({ core: "6" });
});

test("a graph in a Markdown fence says so", () => {
  expect(() => read(`\`\`\`json\n${SMALL_CLUSTER}\n\`\`\``)).toThrow("Markdown fence");
});

test("a subsystem's vertices are attached through those that contain them", () => {
  const { vertices } = readSubsystemGraph(linked("io disk spare", "2>io io>disk 16>disk", { size: 4 }), "");
  expect(vertices.map(({ fields, holders }) => [fields, [...holders].sort()])).toEqual([
    [{ size: "4" }, ["2"]],
    [{ size: "4" }, ["16", "2"]],
  ]);
  expect(() => readSubsystemGraph(linked("a b", "a>b"), "")).toThrow("no edge leads from the cluster");
  expect(() => readSubsystemGraph(linked("a b", "2>a a>b b>a"), "")).toThrow("cycle");
});

test("any set of edges gives a whole tree, parents first, or a refusal", () => {
  const id = fc.constantFrom("a", "b", "c", "d");
  fc.assert(
    fc.property(fc.array(fc.tuple(id, id), { minLength: 3, maxLength: 4 }), (links) => {
      try {
        const { vertices } = read(linked("a b c d", links.map((link) => link.join(">")).join(" ")));
        expect(vertices.map(({ parent }, index) => (parent ?? -1) < index)).toEqual([true, true, true, true]);
        const edges = vertices.slice(1).map(({ id, parent }) => `${vertices[parent as number]?.id},${id}`);
        expect(new Set(edges)).toEqual(new Set(links.map(String)));
      } catch (error) {
        expect(error).toBeInstanceOf(Refusal);
      }
    }),
    { numRuns: 2_000 },
  );
});
