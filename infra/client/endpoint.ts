import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";

const CONNECT_TIMEOUT_MS = 10_000;
const PINGS = { pingIntervalMs: 10_000, pingTimeoutMs: 20_000 };
const MAX_RESPONSE_BYTES = 256 * 1024 * 1024;
/** What a proxy, or a refusal by HTTP status alone, turns into. Trying again does not cure these. */
const LASTING = new Set([Code.Unauthenticated, Code.PermissionDenied, Code.DeadlineExceeded]);
const STRANGER = "what listens there is not Muster, or needs https://";
const REASONS: readonly (readonly [RegExp, string])[] = [
  [/ECONNREFUSED/, "connection refused"],
  [/ENOTFOUND|EAI_AGAIN/, "no such host"],
  [/wrong version number/, "it does not speak TLS"],
  [/Protocol error|HTTP 404|content.type/, STRANGER],
];

/** One server, over one HTTP/2 connection that is opened again when needed. */
export class Endpoint {
  readonly transport: Transport;
  private readonly session: Http2SessionManager;

  constructor(
    readonly address: string,
    ca?: string | Buffer,
  ) {
    this.session = new Http2SessionManager(address, PINGS, { ca });
    this.transport = createGrpcTransport({
      baseUrl: address,
      sessionManager: this.session,
      readMaxBytes: MAX_RESPONSE_BYTES,
    });
  }

  /** If this throws, nothing has been sent. */
  async open(): Promise<void> {
    if (this.session.state() === "open") return;
    const timeout = new ConnectError("timed out", Code.Unavailable);
    const timer = setTimeout(() => this.session.abort(timeout), CONNECT_TIMEOUT_MS);
    const state = await this.session.connect();
    clearTimeout(timer);
    if (state === "error") throw this.outage(ConnectError.from(this.session.error()));
  }

  /** A broken connection shows up under many codes. This gives them all one: UNAVAILABLE. */
  explain(thrown: unknown): ConnectError {
    const error = ConnectError.from(thrown);
    return isServersAnswer(error) || LASTING.has(error.code) ? error : this.outage(error);
  }

  close(): void {
    this.session.abort();
  }

  private outage(error: ConnectError): ConnectError {
    const causeCode = error.cause instanceof Error && "code" in error.cause ? error.cause.code : "";
    const known = REASONS.find(([pattern]) => pattern.test(`${error.rawMessage} ${causeCode}`));
    const message = `no server answers at ${this.address} (${known?.[1] ?? error.rawMessage})`;
    return new ConnectError(message, Code.Unavailable, undefined, undefined, error);
  }
}

export function isStranger(error: ConnectError): boolean {
  return error.rawMessage.includes(STRANGER);
}

function isServersAnswer(error: ConnectError): boolean {
  return error.metadata.has("grpc-status");
}
