import { Command } from "@commander-js/extra-typings";
import { ListNodesResponseSchema, NodeService } from "../gen/muster/v1/node_service_pb.js";
import { retrying } from "../infra/client/retry.js";
import { nodeTable } from "./nodes/describe.js";
import { clientCommand, withConnection } from "./options/client.js";
import { examples } from "./options/help.js";
import { parseName } from "./options/parsers.js";
import { show } from "./output/print.js";

const list = clientCommand("list")
  .description("List the nodes, with what their jobs hold out of what they offer")
  .option("--cluster <name>", "only this cluster", parseName)
  .action((options) =>
    withConnection(options, async (connection) => {
      const request = { cluster: options.cluster };
      const response = await retrying(connection, () => connection.client(NodeService).listNodes(request));
      show(options, ListNodesResponseSchema, response, ({ nodes }) => nodeTable(nodes));
    }),
  );

export const command = new Command("node")
  .description('A node is a machine that runs jobs. "muster agent" adds one.')
  .addCommand(list)
  .addHelpText("after", examples(["muster node list --cluster local"]));
