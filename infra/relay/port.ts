import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { Code } from "@connectrpc/connect";
import type { OnCall } from "../rpc/http2/lean/connection.js";
import { createLeanSide } from "../rpc/http2/lean/side.js";
import type { CallStream, HeaderFields } from "../rpc/http2/stream.js";
import { isBinaryGrpc } from "../rpc/lanes/fast.js";
import type { HostPort } from "../rpc/port/address.js";
import { listen } from "../rpc/port/listener.js";
import { type Admission, screened } from "../rpc/port/tokenless.js";
import { ignore } from "../support/async.js";
import type { Logger } from "../support/logger.js";
import { failure, type Upstream } from "./call.js";
import { readRequest, respond } from "./grpc.js";
import { HeartbeatStandIn } from "./heartbeats.js";

const MAX_HELD_BYTES = 256 * 2 ** 20;
const CLOSING_GRACE_MS = 500;

export interface RelayPortOptions {
  readonly listen: HostPort;
  readonly admission: Admission;
  readonly logger: Logger;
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

/** Gives each call an id and hands it upstream. A call stays open here for as long as its client waits. */
class Relay {
  readonly #prefix = randomBytes(9).toString("base64url");
  readonly #heartbeats = new HeartbeatStandIn();
  #ids = 0;
  #heldBytes = 0;

  constructor(private readonly options: RelayPortOptions) {}

  /** What takes the calls of a new connection. */
  serve(socket: Socket): OnCall {
    const peer: Peer = { id: this.#newId() };
    socket.on("close", () => peer.withdrawHeartbeat?.());
    return (stream, headers) =>
      void this.#take(stream, headers, peer).catch((err: unknown) => {
        this.options.logger.error({ err }, "a relayed call failed");
        stream.reset();
      });
  }

  async #take(stream: CallStream, headers: HeaderFields, peer: Peer): Promise<void> {
    if (!isBinaryGrpc(headers))
      return respond(stream, failure(Code.Unimplemented, "this port is a relay for gRPC"));
    let held = 0;
    let withdraw = ignore;
    const hold = (bytes: number): boolean => {
      held += bytes;
      this.#heldBytes += bytes;
      return this.#heldBytes <= MAX_HELD_BYTES;
    };
    stream.onClose = () => {
      this.#heldBytes -= held;
      withdraw();
    };
    const request = await readRequest(stream.body, headers["grpc-encoding"], hold);
    if (!Buffer.isBuffer(request)) respond(stream, request);
    else if (!stream.isOver) withdraw = this.#forward(stream, headers, peer, request);
  }

  #forward(stream: CallStream, headers: HeaderFields, peer: Peer, request: Uint8Array) {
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

  #newId(): string {
    return `${this.#prefix}.${(++this.#ids).toString(36)}`;
  }
}

/** Opens a port that asks for no credentials. Browsers cannot reach it, since it takes only cleartext HTTP/2. */
export async function openRelayPort(options: RelayPortOptions): Promise<RelayPort> {
  const relay = new Relay(options);
  const http2 = createLeanSide((socket) => relay.serve(socket), options.logger);
  const listener = await listen(
    options.listen,
    screened({ http2 }, options.listen, options.admission, options.logger),
  );
  return { port: listener.port, close: () => listener.close(CLOSING_GRACE_MS) };
}
