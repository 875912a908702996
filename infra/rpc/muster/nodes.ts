import { NodeService } from "../../../gen/muster/v1/node_service_pb.js";
import { listNodes } from "../../../projections/queries/nodes.js";
import type { Core } from "../../cell.js";
import { type Service, service } from "../door.js";

export function nodeService({ query }: Core): Service {
  return service(
    NodeService,
    { listNodes: "user" },
    { listNodes: ({ cluster }) => query((views) => ({ nodes: listNodes(views, cluster) })) },
  );
}
