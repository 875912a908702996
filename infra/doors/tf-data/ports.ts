import type { Caller } from "../../../domain/access/caller.js";
import { type Connection, connect } from "../../client/connection.js";
import type { Target } from "../../client/target.js";
import type { Cell } from "../../effects/cell.js";
import { MAX_ELEMENT_SPEC_BYTES } from "../../effects/tf-data/dispatcher.js";
import { MAX_LENT_BYTES } from "../../effects/tf-data/graph-store.js";
import { MAX_GRAPH_BYTES } from "../../formats/tf-graph/graph.js";
import { Link } from "../../relay/link.js";
import { everyoneIs } from "../../rpc/guards/identity.js";
import { type HostPort, isLoopback } from "../../rpc/port/address.js";
import { openPort, type Port } from "../../rpc/port/port.js";
import type { Logger } from "../../support/logger.js";
import { orRelayed } from "./relayed.js";
import { TF_DATA_SERVICES } from "./services.js";

/** TensorFlow sends no credentials. As an admin it meets no rate limit, and its ports serve nothing else. */
const TENSORFLOW: Caller = { user: "tf-data", groups: [], role: "admin" };
const MAX_MESSAGE_BYTES = MAX_GRAPH_BYTES + 2 * MAX_ELEMENT_SPEC_BYTES;
/** A graph takes long to read, and must not be cut off as a stalled reply. */
const REPLY_BYTES = MAX_LENT_BYTES + MAX_MESSAGE_BYTES;
const LIMITS = { responseBytes: REPLY_BYTES, unreadBytes: REPLY_BYTES, bytesInFlight: 2 * MAX_MESSAGE_BYTES };

const ADVICE = 'use "muster relay --tf-data", or have the server started with --tf-data-any-user';

type Protocol = keyof typeof TF_DATA_SERVICES;

export interface TfDataListeners extends Partial<Record<Protocol, HostPort>> {
  readonly anyUser?: boolean;
}

/** A listener for each protocol, since nothing in a call tells them apart. */
export class TfDataPorts {
  readonly #ports = new Map<Protocol, Port>();
  #connection: Connection | undefined;
  #link: Link | undefined;

  /** They answer UNAVAILABLE, which TensorFlow tries again, until `serve`. */
  async open(listeners: TfDataListeners, logger: Logger): Promise<void> {
    for (const name of ["tf-data", "tf-data-legacy"] as const) {
      const listen = listeners[name];
      if (!listen) continue;
      const authenticate = everyoneIs(TENSORFLOW);
      const port = await openPort({
        listen,
        logger,
        authenticate,
        limits: LIMITS,
        anyHostOverHttp2: true,
        lean: true,
        admission: { anyUser: listeners.anyUser, advice: ADVICE },
      });
      this.#ports.set(name, port);
      logger.info({ address: port.address.replace("http:", "grpc:") }, `listening for --${name}`);
      if (!isLoopback(listen.host)) logger.warn(`whoever reaches --${name} can run code on its workers`);
    }
  }

  /** `mainPort` is this server's, which forwards to the writer. */
  serve(cell: Cell, mainPort: Target): void {
    for (const [name, port] of this.#ports) {
      this.#connection ??= connect(mainPort);
      this.#link ??= new Link(this.#connection.transport, cell.logger);
      const service = orRelayed(
        TF_DATA_SERVICES[name](cell, { relayed: false }),
        name,
        cell.engine,
        this.#link,
      );
      port.serve([{ services: [service], maxMessageBytes: MAX_MESSAGE_BYTES }], () => !cell.engine.trouble);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#ports.values()].map((port) => port.close()));
    this.#link?.close();
    this.#connection?.close();
  }
}
