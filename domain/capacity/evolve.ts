import type { CapacityEvent, NodeReported } from "../../gen/muster/v1/capacity_pb.js";
import { refit, setOutage } from "./devices.js";
import { subtract } from "./resources.js";
import { type Agent, type Capacity, markChanged, type Node, nodeKey } from "./state.js";

export function evolveCapacity(capacity: Capacity, { kind }: CapacityEvent): void {
  switch (kind.case) {
    case "nodeReported":
      putNode(capacity, kind.value);
      break;
    case "nodeRemoved": {
      const node = kind.value.node && capacity.nodes.get(nodeKey(kind.value.node));
      if (node) removeNode(capacity, node);
      break;
    }
    case "nodeDrainSet":
      if (kind.value.node) setDraining(capacity, nodeKey(kind.value.node), kind.value.draining);
      break;
    case "outageSet":
      setOutage(capacity, kind.value);
      break;
    case "agentsHeard":
      for (const { agentId, heard } of kind.value.changes) {
        const agent = capacity.agents.get(agentId);
        if (agent) setHeard(capacity, agent, heard);
      }
      break;
  }
}

/** A new writer has heard from nobody yet. */
export function silenceAgents(capacity: Capacity): void {
  for (const agent of capacity.agents.values()) setHeard(capacity, agent, false);
}

function setHeard(capacity: Capacity, agent: Agent, heard: boolean): void {
  if (agent.heard === heard) return;
  agent.heard = heard;
  for (const node of agent.nodes) markChanged(capacity, node);
}

function setDraining(capacity: Capacity, key: string, draining: boolean): void {
  if (draining) capacity.drained.add(key);
  else capacity.drained.delete(key);
  const node = capacity.nodes.get(key);
  if (!node) return;
  node.draining = draining;
  markChanged(capacity, node);
}

function putNode(capacity: Capacity, { cluster, node: spec, agentId, incarnation }: NodeReported): void {
  if (!spec) return;
  const agent: Agent = capacity.agents.get(agentId) ?? {
    id: agentId,
    incarnation,
    heard: true,
    nodes: new Set(),
  };
  capacity.agents.set(agentId, agent);
  agent.incarnation = incarnation;
  setHeard(capacity, agent, true);

  const key = nodeKey({ cluster, name: spec.name });
  const node: Node = capacity.nodes.get(key) ?? {
    cluster,
    name: spec.name,
    agent,
    spec,
    total: new Map(),
    free: new Map(),
    allocations: new Set(),
    draining: capacity.drained.has(key),
    reservation: "",
    version: 0,
    openedAt: 0,
    outages: capacity.outages.get(key),
    records: undefined,
  };
  node.spec = spec;
  agent.nodes.add(node);
  capacity.nodes.set(key, node);
  refit(capacity, node);
}

function removeNode(capacity: Capacity, node: Node): void {
  capacity.nodes.delete(nodeKey(node));
  subtract(capacity.total, node.total);
  node.agent.nodes.delete(node);
  if (node.agent.nodes.size === 0) capacity.agents.delete(node.agent.id);
  markChanged(capacity, node);
}
