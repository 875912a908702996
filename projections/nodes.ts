import type { Entry } from "../domain/entry.js";
import { build } from "../domain/wire/build.js";
import { decode } from "../domain/wire/decode.js";
import { encode } from "../domain/wire/encode.js";
import type { CapacityEvent } from "../gen/muster/v1/capacity_pb.js";
import { type Node, NodeSchema, NodeState } from "../gen/muster/v1/node_service_pb.js";
import type { Projection } from "./projection.js";

interface Row {
  readonly cluster: string;
  readonly name: string;
  /** Empty once the node has gone. */
  readonly agent: string;
  readonly node: Uint8Array;
}

type Update = (row: Omit<Row, "node">, change: Partial<Node>) => void;

const COLUMNS = "cluster TEXT NOT NULL, name TEXT NOT NULL, agent TEXT NOT NULL, node BLOB NOT NULL";

/** `nodes` has each node as it is; `node_versions` also as it was. */
export const nodesProjection: Projection = {
  schema: `
    CREATE TABLE nodes (${COLUMNS}, PRIMARY KEY (cluster, name));
    CREATE INDEX nodes_by_agent ON nodes (agent);
    CREATE TABLE node_versions (${COLUMNS}, position INTEGER NOT NULL, PRIMARY KEY (cluster, name, position));
    CREATE INDEX node_versions_by_position ON node_versions (position);`,

  prepare(db) {
    const find = db.prepare<[string, string], Row>("SELECT * FROM nodes WHERE cluster = ? AND name = ?");
    const ofAgent = db.prepare<[string], Row>("SELECT * FROM nodes WHERE agent = ?");
    const present = db.prepare<[], Row>("SELECT * FROM nodes WHERE agent != ''");
    const put = db.prepare("REPLACE INTO nodes VALUES (?, ?, ?, ?)");
    const keep = db.prepare("REPLACE INTO node_versions VALUES (?, ?, ?, ?, ?)");

    const updaterFor =
      ({ position, event }: Entry): Update =>
      ({ cluster, name, agent }, change) => {
        const row = find.get(cluster, name);
        const before = row ? decode(NodeSchema, row.node) : build(NodeSchema, { cluster });
        const after = { ...before, ...change };
        if (after.state !== before.state) after.changeTime = event.time;
        if (agent !== "" && !after.draining) after.reason = "";
        const bytes = encode(NodeSchema, after);
        put.run(cluster, name, agent, bytes);
        keep.run(cluster, name, agent, bytes, position);
      };

    function project({ kind }: CapacityEvent, update: Update): void {
      if (kind.case === "nodeReported") {
        const { cluster, node: spec, agentId } = kind.value;
        update({ cluster, name: spec?.name ?? "", agent: agentId }, { spec, state: NodeState.READY });
      } else if (kind.case === "nodeRemoved" && kind.value.node) {
        const { node, lost, reason } = kind.value;
        update({ ...node, agent: "" }, { state: lost ? NodeState.LOST : NodeState.LEFT, reason });
      } else if (kind.case === "nodeDrainSet" && kind.value.node) {
        const { node, draining, reason } = kind.value;
        const row = find.get(node.cluster, node.name);
        if (row) update(row, { draining, reason });
      } else if (kind.case === "outageSet" && kind.value.node) {
        const { node, device, outage } = kind.value;
        const row = find.get(node.cluster, node.name);
        if (!row) return;
        const { [device]: _, ...others } = decode(NodeSchema, row.node).outages;
        update(row, { outages: outage ? { ...others, [device]: outage } : others });
      } else if (kind.case === "agentsHeard") {
        for (const { agentId, heard } of kind.value.changes) {
          for (const row of ofAgent.all(agentId))
            update(row, { state: heard ? NodeState.READY : NodeState.SILENT });
        }
      }
    }

    return (entry) => {
      const { area } = entry.event;
      if (area.case === "capacity") project(area.value, updaterFor(entry));
      if (area.case === "writer")
        for (const row of present.all()) updaterFor(entry)(row, { state: NodeState.SILENT });
    };
  },
};
