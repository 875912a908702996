import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { CapacityEventSchema, NodeSpec } from "../../gen/muster/v1/capacity_pb.js";
import type { Draft } from "../decision.js";
import { invalid, quoted } from "../refusal.js";
import { checkName } from "../text.js";
import { MAX_DEVICES } from "./devices.js";
import { parseResources } from "./resources.js";
import type { Capacity } from "./state.js";

type CapacityKind = MessageInitShape<typeof CapacityEventSchema>["kind"];

export function capacityEvent(kind: CapacityKind): Draft {
  return { area: { case: "capacity", value: { kind } } } as Draft;
}

export function checkNodes(nodes: readonly NodeSpec[]): void {
  const names = new Set<string>();
  for (const [index, node] of nodes.entries()) {
    checkName(node.name, `nodes[${index}].name`);
    if (names.has(node.name)) throw invalid(`nodes[${index}].name`, `${quoted(node.name)} appears twice`);
    names.add(node.name);
    parseResources(node.resources, `nodes[${index}].resources`);
    if (node.devices.length > MAX_DEVICES)
      throw invalid(`nodes[${index}].devices`, `there are too many; the limit is ${MAX_DEVICES}`);
    for (const { id } of node.devices) checkName(id, `nodes[${index}].devices.id`);
    if (new Set(node.devices.map(({ id }) => id)).size < node.devices.length)
      throw invalid(`nodes[${index}].devices`, "an id appears twice");
  }
}

export interface Hearing {
  readonly agentId: string;
  readonly heard: boolean;
  readonly lastHeardMs: number;
}

/** Records those of the hearings that are news. */
export function recordHearings(capacity: Capacity, hearings: readonly Hearing[]): Draft[] {
  const changes = hearings
    .filter(({ agentId, heard }) => capacity.agents.get(agentId)?.heard === !heard)
    .map(({ agentId, heard, lastHeardMs }) => ({
      agentId,
      heard,
      lastHeardTime: timestampFromMs(lastHeardMs),
    }));
  return changes.length === 0 ? [] : [capacityEvent({ case: "agentsHeard", value: { changes } })];
}
