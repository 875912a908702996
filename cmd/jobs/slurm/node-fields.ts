// What sinfo and scontrol show of nodes and partitions.
import { compareHosts, foldHosts } from "../../../domain/jobs/host-list.js";
import { type Node, NodeService, NodeState } from "../../../gen/muster/v1/node_service_pb.js";
import type { Queue } from "../../../gen/muster/v1/queue_pb.js";
import { QueueService } from "../../../gen/muster/v1/queue_service_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { retrying } from "../../../infra/client/retry.js";
import { clockText } from "../../../infra/formats/slurm/values.js";
import type { Field } from "./columns.js";
import { amountsOf } from "./job-fields.js";

export const LONG_STATES: Readonly<Record<string, string>> = {
  mix: "mixed",
  alloc: "allocated",
  drain: "drained",
  drng: "draining",
};

export interface Line {
  readonly queue: Queue;
  readonly nodes: Node[];
}

const sizeOf = (node: Node | undefined) => amountsOf(node?.spec?.resources ?? {});

export function stateOf(node: Node | undefined): string {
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

const featuresOf = (node: Node | undefined): string =>
  Object.entries(node?.spec?.labels ?? {})
    .map((pair) => pair.join("="))
    .join();

const gresText = (gpus: number): string => (gpus > 0 ? `gpu:${gpus}` : "(null)");

export const FIELDS: readonly Field<Line>[] = [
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
  ["f", "features", "AVAIL_FEATURES", ({ nodes }) => featuresOf(nodes[0]) || "(null)"],
  ["t", "statecompact", "STATE", ({ nodes }) => stateOf(nodes[0])],
  ["T", "statelong", "STATE", ({ nodes }) => LONG_STATES[stateOf(nodes[0])] ?? stateOf(nodes[0])],
  ["E", "reason", "REASON", ({ nodes }) => nodes[0]?.reason || nodes[0]?.spec?.unwell || "none"],
];

/** The nodes are in order, without those that have left. */
export async function readCell(connection: Connection): Promise<{ queues: Queue[]; nodes: Node[] }> {
  const [{ queues }, { nodes }] = await Promise.all([
    retrying(connection, () => connection.client(QueueService).listQueues({})),
    retrying(connection, () => connection.client(NodeService).listNodes({})),
  ]);
  return {
    queues: queues.flatMap(({ queue }) => queue ?? []),
    nodes: nodes
      .filter(({ state }) => state !== NodeState.LEFT)
      .sort((a, b) => compareHosts(a.spec?.name ?? "", b.spec?.name ?? "")),
  };
}

/** For `scontrol show`: a record for each line. */
export type Description = Record<string, string | number | undefined>[];

export function describeNode(node: Node, queues: readonly Queue[]): Description {
  const [size, used] = [sizeOf(node), amountsOf(node.allocated)];
  const state = stateOf(node);
  return [
    { NodeName: node.spec?.name, NodeAddr: node.spec?.host },
    { CPUAlloc: used.cpus, CPUTot: size.cpus },
    { AvailableFeatures: featuresOf(node) },
    { Gres: gresText(size.gpus), GresUsed: gresText(used.gpus) },
    { RealMemory: size.mebibytes, AllocMem: used.mebibytes },
    { State: (LONG_STATES[state] ?? state).toUpperCase() },
    { Partitions: queues.map(({ name }) => name).join() },
    { Reason: node.reason || node.spec?.unwell },
  ];
}

export function describePartition(queue: Queue, nodes: readonly Node[]): Description {
  const { name, cordoned, defaultTimeSeconds: usual, maxTimeSeconds: most } = queue;
  return [
    { PartitionName: name, Default: name === "default" ? "YES" : "NO" },
    { DefaultTime: usual ? clockText(usual) : "NONE", MaxTime: most ? clockText(most) : "UNLIMITED" },
    { Nodes: foldHosts(nodes.map(({ spec }) => spec?.name ?? "")) },
    {
      State: cordoned ? "DOWN" : "UP",
      TotalCPUs: nodes.reduce((sum, node) => sum + sizeOf(node).cpus, 0),
      TotalNodes: nodes.length,
    },
  ];
}
