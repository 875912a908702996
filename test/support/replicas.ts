import { randomUUID } from "node:crypto";
import { type Connection, connect } from "../../infra/client/connection.js";
import { freePorts } from "./free-ports.js";
import { freshTopic } from "./kafka.js";
import { eventually, Muster, type MusterOptions } from "./muster.js";

/** The position at which a server last began to write, by its own log lines, or 0. */
function electedAt({ server }: Muster): number {
  const line = server.stderr.split("\n").findLast((each) => /"msg":"(writing|stopped writing)/.test(each));
  return (server.running && line && JSON.parse(line).position) || 0;
}

/** Servers that share a Kafka topic and an admin token. */
export class Replicas {
  readonly token = `test-${randomUUID()}`;
  readonly topic = freshTopic();
  readonly servers: Muster[];
  readonly #connections: Connection[] = [];

  constructor(ports: number[], options: MusterOptions) {
    this.servers = ports.map((port) => new Muster(port, { ...options, topic: this.topic }));
    for (const server of this.servers) server.write("server/admin-token", this.token, 0o600);
  }

  /** As `--address` takes them. */
  get addresses(): string {
    return this.servers.map(({ address }) => address).join(",");
  }

  /** A connection that tries the servers in the order given. */
  connect(servers = this.servers): Connection {
    const connection = connect({ addresses: servers.map(({ url }) => url), token: this.token });
    this.#connections.push(connection);
    return connection;
  }

  /** Waits until a server other than `not` is the latest to have begun writing. */
  writer(not?: Muster): Promise<Muster> {
    return eventually(() => {
      const [latest] = this.servers.toSorted((a, b) => electedAt(b) - electedAt(a));
      return electedAt(latest) > 0 && latest !== not && latest;
    });
  }

  async followers(): Promise<Muster[]> {
    const writer = await this.writer();
    return this.servers.filter((server) => server !== writer);
  }

  /** Starts `muster relay` with every server's address, and returns its own. */
  async startRelay(...target: string[]): Promise<string> {
    const relay = this.servers[0].spawn([
      "relay",
      ...target,
      "--address",
      this.addresses,
      "--token",
      this.token,
    ]);
    await relay.printed(/^[\d.]+:\d+$/m);
    return relay.stdout.trim();
  }

  async close(): Promise<void> {
    for (const connection of this.#connections) connection.close();
    await Promise.all(this.servers.map((server) => server.close()));
  }
}

/** Three servers, each given to `prepare` before it starts. The caller closes them. `options.kafka` is needed. */
export async function startReplicas(options: MusterOptions, prepare = (_: Muster) => {}): Promise<Replicas> {
  const replicas = new Replicas(await freePorts(3), options);
  for (const server of replicas.servers) prepare(server);
  try {
    const [first, ...rest] = replicas.servers;
    await first.start();
    await Promise.all(rest.map((server) => server.start()));
  } catch (error) {
    await replicas.close();
    throw error;
  }
  return replicas;
}
