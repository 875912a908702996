import { compareHosts, expandHosts, foldHosts } from "../../../domain/jobs/host-list.js";
import { type Node, NodeService, NodeState } from "../../../gen/muster/v1/node_service_pb.js";
import type { Queue } from "../../../gen/muster/v1/queue_pb.js";
import { QueueService } from "../../../gen/muster/v1/queue_service_pb.js";
import { retrying } from "../../../infra/client/retry.js";
import { formsOf } from "../../../infra/formats/slurm/options.js";
import { clockText } from "../../../infra/formats/slurm/values.js";
import { type Field, formatOf, lineOf, orderOf, printTable } from "./columns.js";
import { runCommand } from "./command.js";
import { amountsOf } from "./job-fields.js";

const DEFAULT = "%9P %.5a %.10l %.6D %.6t %N";
const FORMATS = new Map([
  ["Node", "%N %.6D %9P %6t"],
  ["summarize", "%9P %.5a %.10l %.16F  %N"],
  ["list-reasons", "%20E %N"],
  ["long", "%9P %.5a %.10l %.6D %.11T %.5c %.8m %G %N"],
]);
/** These describe a row's nodes together, so nodes that differ only in them share a row. */
const SUMS = "DNFC";
const LONG_STATES: Readonly<Record<string, string>> = {
  mix: "mixed",
  alloc: "allocated",
  drain: "drained",
  drng: "draining",
};

interface Line {
  readonly queue: Queue;
  readonly nodes: Node[];
}

const sizeOf = (node: Node | undefined) => amountsOf(node?.spec?.resources ?? {});

function stateOf(node: Node | undefined): string {
  if (!node) return "n/a";
  const isBusy = node.jobIds.length > 0;
  if (node.state !== NodeState.READY) return "down";
  if (node.draining || node.spec?.unschedulable || node.spec?.unwell) return isBusy ? "drng" : "drain";
  return !isBusy ? "idle" : amountsOf(node.allocated).cpus < sizeOf(node).cpus ? "mix" : "alloc";
}

/** Allocated, idle, other and total. */
function tally(
  nodes: readonly Node[],
  totalOf: (node: Node) => number,
  usedOf: (node: Node) => number,
): string {
  const sum = (of: (node: Node) => number): number => nodes.reduce((total, node) => total + of(node), 0);
  const other = sum((node) => (/^d/.test(stateOf(node)) ? totalOf(node) - usedOf(node) : 0));
  return [sum(usedOf), sum(totalOf) - sum(usedOf) - other, other, sum(totalOf)].join("/");
}

const gresText = (gpus: number): string => (gpus > 0 ? `gpu:${gpus}` : "(null)");

const FIELDS: readonly Field<Line>[] = [
  ["P", "partition", "PARTITION", ({ queue: { name } }) => (name === "default" ? `${name}*` : name)],
  ["R", "partitionname", "PARTITION", ({ queue }) => queue.name],
  ["a", "available", "AVAIL", ({ queue }) => (queue.cordoned ? "down" : "up")],
  [
    "l",
    "time",
    "TIMELIMIT",
    ({ queue }) => (queue.maxTimeSeconds ? clockText(queue.maxTimeSeconds, true) : "infinite"),
  ],
  [
    "L",
    "defaulttime",
    "DEFAULTTIME",
    ({ queue }) => (queue.defaultTimeSeconds ? clockText(queue.defaultTimeSeconds, true) : "n/a"),
  ],
  ["D", "nodes", "NODES", ({ nodes }) => nodes.length],
  ["N", "nodelist", "NODELIST", ({ nodes }) => foldHosts(nodes.map(({ spec }) => spec?.name ?? ""))],
  [
    "F",
    "nodeaiot",
    "NODES(A/I/O/T)",
    ({ nodes }) =>
      tally(
        nodes,
        () => 1,
        ({ jobIds }) => Math.sign(jobIds.length),
      ),
  ],
  [
    "C",
    "cpusstate",
    "CPUS(A/I/O/T)",
    ({ nodes }) =>
      tally(
        nodes,
        (node) => sizeOf(node).cpus,
        (node) => amountsOf(node.allocated).cpus,
      ),
  ],
  ["n", "nodehost", "HOSTNAMES", ({ nodes }) => nodes[0]?.spec?.name ?? ""],
  ["o", "nodeaddr", "NODE_ADDR", ({ nodes }) => nodes[0]?.spec?.host ?? ""],
  ["c", "cpus", "CPUS", ({ nodes }) => sizeOf(nodes[0]).cpus],
  ["m", "memory", "MEMORY", ({ nodes }) => sizeOf(nodes[0]).mebibytes],
  ["G", "gres", "GRES", ({ nodes }) => gresText(sizeOf(nodes[0]).gpus)],
  ["", "gresused", "GRES_USED", ({ nodes }) => `gpu:${amountsOf(nodes[0]?.allocated ?? {}).gpus}`],
  ["", "allocmem", "ALLOCMEM", ({ nodes }) => amountsOf(nodes[0]?.allocated ?? {}).mebibytes],
  [
    "f",
    "features",
    "AVAIL_FEATURES",
    ({ nodes }) =>
      Object.entries(nodes[0]?.spec?.labels ?? {})
        .map((pair) => pair.join("="))
        .join() || "(null)",
  ],
  ["t", "statecompact", "STATE", ({ nodes }) => stateOf(nodes[0])],
  ["T", "statelong", "STATE", ({ nodes }) => LONG_STATES[stateOf(nodes[0])] ?? stateOf(nodes[0])],
  ["E", "reason", "REASON", ({ nodes }) => nodes[0]?.reason || nodes[0]?.spec?.unwell || "none"],
];

const forms = formsOf(
  "noheader,h Node,N partition,p= nodes,n= states,t= format,o= Format,O= summarize,s long,l list-reasons,R sort,S= all,a exact,e noconvert",
);

void runCommand({ name: "sinfo", usage: "[OPTIONS]", forms }, async ({ options, connection }) => {
  const format = formatOf(
    FIELDS,
    options,
    FORMATS.get(options.last(...FORMATS.keys())?.name ?? "") ?? (process.env.SINFO_FORMAT || DEFAULT),
  );
  const order = options.read("sort", (text) => orderOf(FIELDS, text));
  const [partitions, names] = [options.list("partition"), options.read("nodes", expandHosts)];
  const states = options.has("list-reasons")
    ? ["down", "drain", "drng"]
    : options.list("states")?.map((state) => state.toLowerCase());
  const [{ queues }, listed] = await Promise.all([
    retrying(connection(), () => connection().client(QueueService).listQueues({})),
    retrying(connection(), () => connection().client(NodeService).listNodes({})),
  ]);
  const nodes = listed.nodes
    .filter(({ state, spec }) => state !== NodeState.LEFT && (names?.includes(spec?.name ?? "") ?? true))
    .filter(
      (node) => states?.some((state) => [stateOf(node), LONG_STATES[stateOf(node)]].includes(state)) ?? true,
    )
    .sort((a, b) => compareHosts(a.spec?.name ?? "", b.spec?.name ?? ""));
  const distinguishing = {
    prefix: "",
    columns: format.columns
      .filter(({ field: [letter] }) => !letter || !SUMS.includes(letter))
      .map((column) => ({ ...column, width: 0, suffix: "\n" })),
  };
  const lines = new Map<string, Line>();
  // Every queue may use every node.
  for (const { queue } of queues) {
    if (!queue || (partitions && !partitions.includes(queue.name))) continue;
    if (nodes.length === 0 && !names && !states) lines.set(queue.name, { queue, nodes: [] });
    for (const node of nodes) {
      const key =
        lineOf(distinguishing, { queue, nodes: [node] }) + (options.has("Node") ? node.spec?.name : "");
      const line = lines.get(key) ?? { queue, nodes: [] };
      if (!line.nodes.includes(node)) line.nodes.push(node);
      lines.set(key, line);
    }
  }
  printTable(format, order ? [...lines.values()].sort(order) : [...lines.values()], options);
  return 0;
});
