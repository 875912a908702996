import { HOSTNAME_LABEL } from "../../domain/capacity/filters.js";
import { quoted } from "../../domain/refusal.js";
import { NodeService } from "../../gen/muster/v1/node_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import { warn } from "../support/warnings.js";

/** Only a warning, since the node may join later. */
export async function warnOfUnknownNodes(connection: Connection, excluded: readonly string[]): Promise<void> {
  const { nodes } = await retrying(connection, () => connection.client(NodeService).listNodes({}));
  const known = new Set(nodes.map(({ spec }) => spec?.labels[HOSTNAME_LABEL] ?? spec?.name));
  warn(
    excluded.filter((name) => !known.has(name)).map((name) => `--exclude: there is no node ${quoted(name)}`),
  );
}
