import type { ClientHttp2Stream } from "node:http2";
import { connect } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { ignore } from "../support/async.js";
import { optionsForPin, type Trust } from "./trust.js";

const PATIENT = { connectTimeoutMs: 10_000, pingIntervalMs: 10_000, pingTimeoutMs: 20_000 };
/** With another server to turn to, one that is frozen is given up about when its peers replace it. */
const HASTY = { connectTimeoutMs: 3_000, pingIntervalMs: 2_000, pingTimeoutMs: 4_000 };
const MAX_RESPONSE_BYTES = 256 * 1024 * 1024;
/** Node counts a request that was refused before it was all sent for ever, and past its limit drops every answer. */
const UNLIMITED_SESSION_MEMORY_MB = 2 ** 31;
/** What a proxy, or a refusal by HTTP status alone, turns into. Trying again does not cure these. */
const LASTING = new Set([Code.Unauthenticated, Code.PermissionDenied, Code.DeadlineExceeded]);
/** The library's words for a message that it cannot write or read. The connection is sound. */
const UNENCODABLE = /^serialize binary: /;
const UNREADABLE = /^parse binary: |larger than configured readMaxBytes/;
const STRANGER = "what listens there is not Muster, or needs https://";
const REASONS: readonly (readonly [RegExp, string])[] = [
  [/ECONNREFUSED/, "connection refused"],
  [/ENOTFOUND|EAI_AGAIN/, "no such host"],
  [
    /SELF_SIGNED|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER/,
    "its certificate is not trusted; see --tls-ca and --tls-pin",
  ],
  [/CERT_ALTNAME/, "its certificate is for another name"],
  [/wrong version number/, "it does not speak TLS; to send your token in the clear, write http://"],
  [/Protocol error|HTTP 404|content.type/, STRANGER],
  [
    /http\/2|ECONNRESET|EPIPE|GOAWAY|premature|aborted|missing (status|trailer)|session/i,
    "the connection was lost",
  ],
];

/** The library stops listening to a session that has failed before Node reports it, which would end the process. */
class Session extends Http2SessionManager {
  constructor(address: string, timing: typeof PATIENT, tls: ConnectionOptions) {
    super(address, timing, { ...tls, maxSessionMemory: UNLIMITED_SESSION_MEMORY_MB });
  }

  readonly transport: Transport = createGrpcTransport({
    baseUrl: this.authority,
    sessionManager: this,
    readMaxBytes: MAX_RESPONSE_BYTES,
  });

  override async request(...args: Parameters<Http2SessionManager["request"]>): Promise<ClientHttp2Stream> {
    const stream = await super.request(...args);
    stream.session?.off("error", ignore).on("error", ignore);
    return stream;
  }
}

/** One server, over one HTTP/2 connection that is opened again when needed. */
export class Endpoint {
  private session: Session;
  private readonly timing: typeof PATIENT;
  private readonly closing = new AbortController();
  private tls: ConnectionOptions;
  /** Until the server has shown the certificate that it names. */
  private pin: string | undefined;

  constructor(
    readonly address: string,
    { ca, pin }: Trust = {},
    hasReplicas = false,
    /** A Unix socket, to call in place of the address. */
    private readonly socket?: string,
  ) {
    this.timing = hasReplicas ? HASTY : PATIENT;
    this.tls = { ca, ...(socket && { createConnection: () => connect(socket) }) };
    this.pin = address.startsWith("https:") ? pin : undefined;
    this.session = new Session(address, this.timing, this.tls);
  }

  get transport(): Transport {
    return this.session.transport;
  }

  /** If this throws, nothing has been sent. */
  async open(): Promise<void> {
    if (this.pin) await this.resolvePin(this.pin);
    const { session } = this;
    if (session.state() === "open") return;
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<"late">((resolve) => {
      timer = setTimeout(resolve, this.timing.connectTimeoutMs, "late");
    });
    const state = await Promise.race([session.connect(), late]).finally(() => clearTimeout(timer));
    if (state === "error") throw this.outage(ConnectError.from(session.error() ?? "connection closed"));
    if (state !== "late") return;
    // A session whose ping was cut short waits for it for ever, so it is not used again.
    session.abort();
    if (this.session === session) this.session = new Session(this.address, this.timing, this.tls);
    throw this.outage(new ConnectError("timed out"));
  }

  /** A broken connection shows up under many codes. This gives them all one: UNAVAILABLE. */
  explain(thrown: unknown): ConnectError {
    const error = ConnectError.from(thrown);
    const { code, rawMessage } = error;
    if (isServersAnswer(error) || LASTING.has(code) || UNREADABLE.test(rawMessage)) return error;
    if (!UNENCODABLE.test(rawMessage)) return this.outage(error);
    const message = rawMessage.replace(UNENCODABLE, "the request cannot be encoded: ");
    return new ConnectError(message, Code.InvalidArgument, undefined, undefined, error);
  }

  close(): void {
    this.closing.abort();
    this.session.abort();
  }

  private async resolvePin(pin: string): Promise<void> {
    const late = AbortSignal.timeout(this.timing.connectTimeoutMs);
    const signal = AbortSignal.any([late, this.closing.signal]);
    const tls = await optionsForPin(this.address, pin, signal).catch((error) => {
      throw this.outage(ConnectError.from(late.aborted ? "timed out" : error));
    });
    // Another call may have got here first, and be using its session.
    if (!this.pin) return;
    this.pin = undefined;
    this.tls = tls;
    this.session = new Session(this.address, this.timing, tls);
  }

  private outage(error: ConnectError): ConnectError {
    const causeCode = error.cause instanceof Error && "code" in error.cause ? error.cause.code : "";
    const known = REASONS.find(([pattern]) => pattern.test(`${error.rawMessage} ${causeCode}`));
    const message = `no server answers at ${this.socket ? "the socket of this job's agent" : this.address} (${known?.[1] ?? error.rawMessage})`;
    return new ConnectError(message, Code.Unavailable, undefined, undefined, error);
  }
}

export function isStranger(error: ConnectError): boolean {
  return error.rawMessage.includes(STRANGER);
}

function isServersAnswer(error: ConnectError): boolean {
  return error.metadata.has("grpc-status");
}
