import { createRequire } from "node:module";
import net from "node:net";
import tls from "node:tls";
import kafkajs, { type Admin, type Cluster, type ISocketFactory, type Kafka } from "kafkajs";
import { ignore } from "../../support/async.js";
import type { KafkaOptions } from "./options.js";

export const REQUEST_TIMEOUT_MS = 5_000;
const KEEP_ALIVE_MS = 30_000;

stopIdleTimer();

/** kafkajs keeps a 1 ms timer spinning on every idle connection, which costs 6% of a core. */
function stopIdleTimer(): void {
  interface RequestQueue {
    readonly pending: readonly unknown[];
    scheduleCheckPendingRequests(): void;
  }
  const { prototype }: { prototype: RequestQueue } = createRequire(import.meta.url)(
    "kafkajs/src/network/requestQueue",
  );
  const schedule = prototype.scheduleCheckPendingRequests;
  prototype.scheduleCheckPendingRequests = function (this: RequestQueue): void {
    if (this.pending.length > 0) schedule.call(this);
  };
}

/**
 * A set of connections that is thrown away whole at its first failure. kafkajs's own recovery asks a
 * frozen broker again and again, resends silently, and waits for requests in flight before it closes.
 */
export class Session {
  /** kafkajs's layer below its producer and consumer: it can fetch an offset without joining a group. */
  readonly cluster: Cluster;
  /** How many connections have ended. kafkajs opens another unasked, perhaps to a broker that has restarted. */
  drops = 0;
  readonly #kafka: Kafka;
  readonly #sockets = new Set<net.Socket>();
  #closed = false;

  constructor(
    options: KafkaOptions,
    seed: string,
    private readonly onHeard: () => void = ignore,
  ) {
    this.#kafka = new kafkajs.Kafka({
      clientId: "muster",
      brokers: [seed],
      ssl: options.tls,
      // kafkajs adds a function to it, which could not be sent to the process that takes snapshots.
      sasl: options.sasl && { ...options.sasl },
      connectionTimeout: REQUEST_TIMEOUT_MS,
      authenticationTimeout: REQUEST_TIMEOUT_MS,
      requestTimeout: REQUEST_TIMEOUT_MS,
      retry: { retries: 0 },
      logLevel: kafkajs.logLevel.NOTHING,
      socketFactory: this.#connect,
    });
    const key = Object.getOwnPropertySymbols(this.#kafka).find((s) =>
      s.description?.endsWith(":createCluster"),
    );
    if (!key) throw new Error("This version of kafkajs is not the one that Muster pins");
    this.cluster = Reflect.get(this.#kafka, key)({ allowAutoTopicCreation: false, isolationLevel: 0 });
  }

  async admin(): Promise<Admin> {
    const admin = this.#kafka.admin({ retry: { retries: 0 } });
    await admin.connect();
    return admin;
  }

  /** Fails every request in flight. */
  close(why = "the connection was given up"): void {
    this.#closed = true;
    for (const socket of this.#sockets) socket.destroy(new Error(why));
  }

  readonly #connect: ISocketFactory = ({ host, port, ssl, onConnect }) => {
    if (this.#closed) throw new Error("the connection was given up");
    const socket = ssl
      ? tls.connect({ host, port, servername: net.isIP(host) ? undefined : host, ...ssl }, onConnect)
      : net.connect({ host, port }, onConnect);
    this.#sockets.add(socket);
    socket.on("data", this.onHeard).once("close", () => {
      this.#sockets.delete(socket);
      if (socket.bytesRead > 0) this.drops++;
    });
    return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
  };
}
