import { randomBytes } from "node:crypto";
import type { Http2Session, IncomingHttpHeaders, ServerHttp2Stream } from "node:http2";
import { Code } from "@connectrpc/connect";
import type { HostPort } from "../rpc/port/address.js";
import { listen } from "../rpc/port/listener.js";
import { failure, type Upstream } from "./call.js";
import { readRequest, respond } from "./grpc.js";
import { HeartbeatStandIn } from "./heartbeats.js";

const MAX_HELD_BYTES = 256 * 2 ** 20;
const CLOSING_GRACE_MS = 500;

export interface RelayPortOptions {
  readonly listen: HostPort;
  readonly upstream: Upstream;
  /** What the port stands for, such as "coordinator/ID". */
  readonly target: string;
}

export interface RelayPort {
  readonly port: number;
  close(): Promise<void>;
}

/** A client's connection. */
interface Peer {
  readonly id: string;
  /** Withdraws its last heartbeat that the relay answered itself, which the server should still hear. */
  withdrawHeartbeat?: () => void;
}

function ignore(): void {}

/** Gives each call an id and hands it upstream. A call stays open here for as long as its client waits. */
class Relay {
  readonly #prefix = randomBytes(9).toString("base64url");
  readonly #peers = new WeakMap<Http2Session, Peer>();
  readonly #heartbeats = new HeartbeatStandIn();
  #ids = 0;
  #heldBytes = 0;

  constructor(private readonly options: RelayPortOptions) {}

  take(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    stream.on("error", ignore);
    if (!stream.session) return;
    if (!/^application\/grpc(\+proto)?$/.test(headers["content-type"] ?? "")) {
      respond(stream, failure(Code.Unimplemented, "this port is a relay for gRPC"));
      return;
    }
    const peer = this.#peerOf(stream.session);
    let held = 0;
    let withdraw = ignore;
    const hold = (bytes: number): boolean => {
      held += bytes;
      this.#heldBytes += bytes;
      return this.#heldBytes <= MAX_HELD_BYTES;
    };
    stream.on("close", () => {
      this.#heldBytes -= held;
      withdraw();
    });
    readRequest(stream, headers, hold, (request) => {
      withdraw = this.#forward(stream, headers, peer, request);
    });
  }

  #forward(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, peer: Peer, request: Uint8Array) {
    const { upstream, target } = this.options;
    const method = headers[":path"] ?? "";
    let withdraw = upstream.send({ id: this.#newId(), target, method, request, peer: peer.id }, (reply) => {
      withdraw = ignore;
      this.#heartbeats.learn(method, reply);
      respond(stream, reply);
    });
    const standIn = this.#heartbeats.watch(method, headers["grpc-timeout"], (reply) => {
      peer.withdrawHeartbeat?.();
      [peer.withdrawHeartbeat, withdraw] = [withdraw, ignore];
      respond(stream, reply);
    });
    return (): void => {
      clearTimeout(standIn);
      withdraw();
    };
  }

  #peerOf(session: Http2Session): Peer {
    const known = this.#peers.get(session);
    if (known) return known;
    const peer: Peer = { id: this.#newId() };
    this.#peers.set(session, peer);
    session.once("close", () => peer.withdrawHeartbeat?.());
    return peer;
  }

  #newId(): string {
    return `${this.#prefix}.${(++this.#ids).toString(36)}`;
  }
}

/** Opens a port that asks for no credentials. Browsers cannot reach it, since it takes only cleartext HTTP/2. */
export async function openRelayPort(options: RelayPortOptions): Promise<RelayPort> {
  const relay = new Relay(options);
  const listener = await listen(options.listen, {
    http2: (stream, headers) => relay.take(stream, headers),
  });
  return { port: listener.port, close: () => listener.close(CLOSING_GRACE_MS) };
}
