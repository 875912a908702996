import type { Caller } from "../../../domain/access/caller.js";
import type { Cell } from "../../cell.js";
import type { Logger } from "../../logger.js";
import { MAX_ELEMENT_SPEC_BYTES } from "../../tf-data/dispatcher.js";
import { MAX_GRAPH_BYTES } from "../../tf-data/graph/graph.js";
import { everyoneIs } from "../guards/identity.js";
import { type HostPort, isLoopback } from "../port/address.js";
import { openPort, type Port } from "../port/port.js";
import { currentDispatcherService } from "./current.js";
import { legacyDispatcherService } from "./legacy.js";

/** TensorFlow sends no credentials. As an admin it meets no rate limit, and its ports serve nothing else. */
const TENSORFLOW: Caller = { user: "tf-data", groups: [], role: "admin" };
const MAX_MESSAGE_BYTES = MAX_GRAPH_BYTES + 2 * MAX_ELEMENT_SPEC_BYTES;
const LIMITS = { responseBytes: MAX_MESSAGE_BYTES, bytesInFlight: 2 * MAX_MESSAGE_BYTES };

/** Named as the flags are. */
export const TF_DATA_SERVICES = {
  "tf-data": currentDispatcherService,
  "tf-data-legacy": legacyDispatcherService,
};

export type TfDataListeners = { readonly [Name in keyof typeof TF_DATA_SERVICES]?: HostPort | undefined };

/** A listener for each protocol, since nothing in a call tells them apart. */
export class TfDataPorts {
  readonly #ports = new Map<keyof TfDataListeners, Port>();

  /** They answer UNAVAILABLE, which TensorFlow tries again, until `serve`. */
  async open(listeners: TfDataListeners, logger: Logger): Promise<void> {
    for (const name of ["tf-data", "tf-data-legacy"] as const) {
      const listen = listeners[name];
      if (!listen) continue;
      const authenticate = everyoneIs(TENSORFLOW);
      const port = await openPort({ listen, logger, authenticate, limits: LIMITS, anyHostOverHttp2: true });
      this.#ports.set(name, port);
      logger.info({ address: port.address.replace("http:", "grpc:") }, `listening for --${name}`);
      if (!isLoopback(listen.host)) logger.warn(`whoever reaches --${name} can run code on its workers`);
    }
  }

  serve(cell: Cell): void {
    for (const [name, port] of this.#ports) {
      const door = { services: [TF_DATA_SERVICES[name](cell)], maxMessageBytes: MAX_MESSAGE_BYTES };
      port.serve([door], () => !cell.engine.trouble);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#ports.values()].map((port) => port.close()));
  }
}
