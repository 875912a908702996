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
  readonly requests: Resources;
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
  /** `Capacity.openings` when the node last changed so that more might fit. */
  openedAt: number;
}

export interface Capacity {
  readonly nodes: Map<string, Node>;
  readonly agents: Map<string, Agent>;
  /** The keys of drained nodes. A drain outlasts the node's absence. */
  readonly drained: Set<string>;
  readonly total: Tally;
  /** Counts the changes after which more might fit. */
  openings: number;
  /** Counts the changes to the list of nodes. */
  roster: number;
}

export function createCapacity(): Capacity {
  return {
    nodes: new Map(),
    agents: new Map(),
    drained: new Set(),
    total: new Map(),
    openings: 0,
    roster: 0,
  };
}

/** Cluster names have no slash. */
export function nodeKey({ cluster, name }: Pick<NodeName, "cluster" | "name">): string {
  return `${cluster}/${name}`;
}

/** Tells the scheduler to look at the node again. */
export function markOpened(capacity: Capacity, node: Node): void {
  node.openedAt = ++capacity.openings;
}

export function allocate(node: Node, allocation: Allocation): void {
  node.allocations.add(allocation);
  subtract(node.free, allocation.requests);
}

export function release(capacity: Capacity, node: Node, allocation: Allocation): void {
  node.allocations.delete(allocation);
  add(node.free, allocation.requests);
  markOpened(capacity, node);
}
