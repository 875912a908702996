import type { NodeName, NodeSpec } from "../../gen/muster/v1/capacity_pb.js";
import { add, type Resources, subtract, type Tally } from "./resources.js";

export interface Agent {
  readonly id: string;
  incarnation: string;
  heard: boolean;
  readonly nodes: Set<Node>;
}

/** What one pod holds on its node. */
export interface Allocation {
  readonly jobId: string;
  readonly pod: number;
  /** Its requests, or more. */
  readonly requests: Resources;
  /** Their ids, or their indexes for a run that 0.1.0 placed. Never empty. */
  devices?: readonly string[] | undefined;
}

/** A device or node that is drained or set aside. */
export interface Outage {
  readonly node: Pick<NodeName, "cluster" | "name">;
  readonly reason: string;
  /** Infinity for a drain. */
  readonly untilMs: number;
}

export interface SiteRecord {
  /** Quick failures since the last success. */
  failures: number;
  /** Counts the times that `failures` went back to 0. */
  era: number;
}

export interface Node {
  readonly cluster: string;
  readonly name: string;
  readonly agent: Agent;
  spec: NodeSpec;
  total: Resources;
  /** Negative where the node has shrunk below what its pods hold. */
  readonly free: Tally;
  readonly allocations: Set<Allocation>;
  draining: boolean;
  /** The reservation that holds the node, or "". Only its jobs are placed there. */
  reservation: string;
  /** Counts its changes. */
  version: number;
  /** `version` when the node last changed so that more might fit. */
  openedAt: number;
  /** These two are by device, or under WHOLE_NODE. */
  outages?: ReadonlyMap<string, Outage> | undefined;
  records?: Map<string, SiteRecord> | undefined;
}

export interface Capacity {
  readonly nodes: Map<string, Node>;
  readonly agents: Map<string, Agent>;
  /** The keys of drained nodes. A drain outlasts the node's absence. */
  readonly drained: Set<string>;
  /** By the node's key, since these outlast its absence too. */
  readonly outages: Map<string, Map<string, Outage>>;
  readonly total: Tally;
  /** Counts the changes to the list of nodes, and to which pods they take. */
  roster: number;
}

export function createCapacity(): Capacity {
  return {
    nodes: new Map(),
    agents: new Map(),
    drained: new Set(),
    outages: new Map(),
    total: new Map(),
    roster: 0,
  };
}

/** Cluster names have no slash. */
export function nodeKey({ cluster, name }: Pick<NodeName, "cluster" | "name">): string {
  return `${cluster}/${name}`;
}

/** Beside the state, which must not depend on who reads it. */
const watchers = new WeakMap<Node, Set<Node>>();

/** Has the node added to `changed` whenever it changes. */
export function watch(node: Node, changed: Set<Node>): void {
  watchers.set(node, changed);
}

export function touch(node: Node): void {
  node.version++;
  watchers.get(node)?.add(node);
}

/** Tells the scheduler that room on the node has opened, or will at another time than it thought. */
export function markOpened(node: Node): void {
  touch(node);
  node.openedAt = node.version;
}

/** Tells the scheduler that the node may take other pods than before. */
export function markChanged(capacity: Capacity, node: Node): void {
  capacity.roster++;
  markOpened(node);
}

export function allocate(node: Node, allocation: Allocation): void {
  node.allocations.add(allocation);
  subtract(node.free, allocation.requests);
  touch(node);
}

export function release(node: Node, allocation: Allocation): void {
  if (!node.allocations.delete(allocation))
    throw new Error(`node ${node.name} has no pod of job ${allocation.jobId}`);
  add(node.free, allocation.requests);
  markOpened(node);
}
