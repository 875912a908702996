import type { DescService } from "@bufbuild/protobuf";
import { Command, Option } from "@commander-js/extra-typings";
import { type Client, ConnectError } from "@connectrpc/connect";
import { BadFieldSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { type Connection, connect } from "../../../infra/client/connection.js";
import { retrying } from "../../../infra/client/retry.js";
import { resolveTarget, type Target } from "../../../infra/client/target.js";
import { note } from "../output/print.js";
import { collectList } from "./parsers.js";

export interface ClientOptions {
  readonly address?: string[];
  readonly token?: string;
  readonly tlsCa?: string;
  readonly tlsPin?: string;
  readonly json?: boolean;
}

const GROUP = "Client options:";

/** The flags behind requests' fields. Someone who typed a flag has never heard of the field. */
const FLAGS = new Map([
  ["at", "--at"],
  ["afterPosition", "--after"],
  ["filter.kinds", "--kind"],
  ["startTime", "--since"],
  ["endTime", "--until"],
  ["priority", "--priority"],
  ["reason", "--reason"],
  ["queue.priorityFactor", "--priority-factor"],
]);

function inUsersTerms(error: unknown): unknown {
  const [field] = error instanceof ConnectError ? error.findDetails(BadFieldSchema) : [];
  const flag = field && FLAGS.get(field.path);
  return flag ? new Error(`${flag}: ${field.problem}`) : error;
}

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
    .addOption(
      new Option("--tls-pin <pin>", "trust the server's own authority (or MUSTER_TLS_PIN)")
        .conflicts("tlsCa")
        .helpGroup(GROUP),
    )
    .addOption(new Option("--json", "print the API's protobuf JSON").helpGroup(GROUP));
}

export function targetOf({ address, token, tlsCa, tlsPin }: ClientOptions): Target {
  return resolveTarget({ addresses: address, token, caPath: tlsCa, pin: tlsPin });
}

export function connectionOf(options: ClientOptions): Connection {
  return connect({ ...targetOf(options), notify: note });
}

export async function withConnection<T>(
  options: ClientOptions,
  work: (connection: Connection) => Promise<T>,
): Promise<T> {
  const connection = connectionOf(options);
  try {
    return await work(connection);
  } catch (error) {
    throw inUsersTerms(error);
  } finally {
    connection.close();
  }
}

/** Makes a service's calls that may be repeated, and so wait out an outage. */
export function askerOf<Service extends DescService>(service: Service) {
  return <T>(options: ClientOptions, call: (client: Client<Service>) => Promise<T>): Promise<T> =>
    withConnection(options, (connection) => retrying(connection, () => call(connection.client(service))));
}
