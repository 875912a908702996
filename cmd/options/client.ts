import { Command, Option } from "@commander-js/extra-typings";
import { type Connection, connect } from "../../infra/client/connection.js";
import { resolveTarget } from "../../infra/client/target.js";
import { note } from "../output/print.js";
import { collectList } from "./parsers.js";

export interface ClientOptions {
  readonly address?: string[];
  readonly token?: string;
  readonly tlsCa?: string;
  readonly json?: boolean;
}

const GROUP = "Client options:";

/** A command that calls a server. */
export function clientCommand(name: string) {
  return new Command(name)
    .addOption(
      new Option("--address <host:port>", "the server; repeat for replicas (or MUSTER_ADDRESS)")
        .argParser<string[]>(collectList)
        .helpGroup(GROUP),
    )
    .addOption(new Option("--token <token>", "who you are (or MUSTER_TOKEN)").helpGroup(GROUP))
    .addOption(
      new Option("--tls-ca <file>", "trust these certificates for https:// (or MUSTER_TLS_CA)").helpGroup(
        GROUP,
      ),
    )
    .addOption(new Option("--json", "print the API's protobuf JSON").helpGroup(GROUP));
}

export function connectionOf(options: ClientOptions): Connection {
  return connect({
    ...resolveTarget({ addresses: options.address, token: options.token, caPath: options.tlsCa }),
    notify: note,
  });
}

export async function withConnection<T>(
  options: ClientOptions,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  const connection = connectionOf(options);
  try {
    return await work(connection);
  } finally {
    connection.close();
  }
}
