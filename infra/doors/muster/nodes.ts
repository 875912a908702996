import type { Caller } from "../../../domain/access/caller.js";
import { type Drain, setDraining } from "../../../domain/workflows/drain.js";
import { removeNode } from "../../../domain/workflows/silent-nodes.js";
import type { NodeName } from "../../../gen/muster/v1/capacity_pb.js";
import { type Node, NodeService } from "../../../gen/muster/v1/node_service_pb.js";
import { requireNode } from "../../../projections/queries/nodes.js";
import type { Cell } from "../../effects/cell.js";
import { listNodes } from "../../operations/nodes.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

export function nodeService(cell: Cell): Service {
  const { engine, query, agents } = cell;
  async function drain(
    caller: Caller,
    named: NodeName | undefined,
    change: Omit<Drain, "node">,
  ): Promise<Node> {
    const name = named?.name ?? "";
    const { cluster } = await query((views) => requireNode(views, named?.cluster ?? "", name));
    await engine.execute(caller, (state) =>
      setDraining(state, caller, { ...change, node: { cluster, name } }),
    );
    return query((views) => requireNode(views, cluster, name));
  }

  return service(
    NodeService,
    { listNodes: "user", drainNode: "admin", undrainNode: "admin", removeNode: "admin" },
    {
      listNodes: (request) => listNodes(cell, request),
      drainNode: ({ node, reason, evict, gpu }, context) =>
        drain(callerOf(context), node, { draining: true, reason, evict, gpu }),
      async removeNode({ node, reason }, context) {
        const [caller, name] = [callerOf(context), node?.name ?? ""];
        const { cluster } = await query((views) => requireNode(views, node?.cluster ?? "", name));
        await agents.gathered();
        await engine.execute(caller, (state) => removeNode(state, caller, { cluster, name }, reason));
        return query((views) => requireNode(views, cluster, name));
      },
      undrainNode: ({ node, gpu }, context) =>
        drain(callerOf(context), node, { draining: false, reason: "", evict: false, gpu }),
    },
    { queries: ["listNodes"] },
  );
}
