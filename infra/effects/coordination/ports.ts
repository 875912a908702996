import { create } from "@bufbuild/protobuf";
import { ADMIN, ANONYMOUS, SYSTEM } from "../../../domain/access/caller.js";
import type { Coordinators } from "../../../domain/coordination/state.js";
import { Refusal } from "../../../domain/refusal.js";
import { type CoordinatorPort, CoordinatorPortSchema } from "../../../gen/muster/v1/coordination_pb.js";
import type { Core } from "../../engine/core.js";
import type { Handler, Target } from "../../relay/call.js";
import { localUpstream } from "../../relay/local.js";
import { openRelayPort, type RelayPort } from "../../relay/port.js";
import { formatHostPort, type HostPort, isEveryInterface, isLoopback } from "../../rpc/port/address.js";

/** So that tasks that are slow to call learn why their coordinator has ended. */
const LINGER_MS = 60_000;
const FREE_LOOPBACK_PORT = { host: "127.0.0.1", port: 0 };
const ADVICE = 'its owner can use "muster relay --coordinator", or create it with --any-user';

export interface PortWish {
  readonly at: HostPort | undefined;
  readonly owner: string;
  readonly anyUser: boolean;
}

export interface PortHosts {
  /** Where the server's main port listens. */
  readonly listen: string;
  /** The name by which other machines know the server. */
  readonly advertised: string;
}

/** The relays inside the server, each for one coordinator. */
export class CoordinatorPorts {
  readonly #ports = new Map<string, Promise<RelayPort | undefined>>();
  #closed = false;

  constructor(
    private readonly core: Core,
    private readonly target: Target,
    private readonly hosts: PortHosts,
  ) {
    // Calls would otherwise wait here for ever, while another server took their tasks for silent.
    core.engine.on("change", () => {
      if (core.engine.writerAddress !== undefined) void this.#shutAll();
    });
  }

  /** Binds a port, and keeps it if `createOn` gives the id of a coordinator that it has recorded with that port. */
  async openFor(
    { at = FREE_LOOPBACK_PORT, owner, anyUser }: PortWish,
    createOn: (port: CoordinatorPort) => Promise<string>,
  ): Promise<string> {
    const { host } = at;
    let id: string | undefined;
    const relay = await this.#listen({ ...at, anyUser }, owner, () => id).catch((error: Error) => {
      throw new Refusal("wrong-state", error.message);
    });
    const { port } = relay;
    const isMain = isEveryInterface(host) || (host === this.hosts.listen && !isLoopback(host));
    const address = formatHostPort({ host: isMain ? this.hosts.advertised : host, port });
    try {
      id = await createOn(create(CoordinatorPortSchema, { host, port, address, anyUser }));
    } finally {
      if (id === undefined || this.#closed) await relay.close();
      else this.#ports.set(id, Promise.resolve(relay));
    }
    return id;
  }

  /** Opens the ports that an earlier server had, and gives up those of coordinators that have ended meanwhile. */
  resume(coordinators: Coordinators): void {
    for (const id of this.#ports.keys()) if (!coordinators.has(id)) this.retire(id);
    for (const { id, port, owner } of coordinators.values()) {
      if (!port || this.#ports.has(id) || this.#closed) continue;
      const opened = this.#listen(port, owner, () => id).catch(({ message: reason }: Error) => {
        this.core.logger.warn(
          { coordinator: id, reason },
          "a coordinator can be reached only through relays",
        );
        this.#ports.delete(id);
        return undefined;
      });
      this.#ports.set(id, opened);
    }
  }

  retire(id: string): void {
    if (this.#ports.has(id)) setTimeout(() => void this.#shut(id), LINGER_MS).unref();
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#shutAll();
  }

  async #shutAll(): Promise<void> {
    await Promise.all([...this.#ports.keys()].map((id) => this.#shut(id)));
  }

  async #shut(id: string): Promise<void> {
    const port = this.#ports.get(id);
    this.#ports.delete(id);
    await (await port)?.close();
  }

  #listen(
    { host, port, anyUser }: HostPort & { anyUser: boolean },
    owner: string,
    idOf: () => string | undefined,
  ): Promise<RelayPort> {
    let found: Promise<Handler> | undefined;
    const handler: Handler = async (call, cancellation) => {
      const id = idOf();
      if (id === undefined) throw new Refusal("unavailable", "the coordinator is being created");
      found ??= this.target(SYSTEM, id).catch((error: unknown) => {
        found = undefined;
        throw error;
      });
      return (await found)(call, cancellation);
    };
    const upstream = localUpstream(handler, this.core.logger);
    // A Unix account that happens to be called "admin" is not thereby Muster's.
    const account = owner === ADMIN.user || owner === ANONYMOUS.user ? undefined : owner;
    const admission = { account, anyUser, advice: ADVICE };
    return openRelayPort({
      listen: { host, port },
      admission,
      logger: this.core.logger,
      upstream,
      target: "",
    });
  }
}
