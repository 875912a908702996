import type { DescService } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, createClient, type Transport } from "@connectrpc/connect";
import { parseAddress } from "./address.js";
import { Endpoint, isStranger } from "./endpoint.js";
import type { Target } from "./target.js";

export interface ConnectOptions extends Target {
  /** PEM certificates to trust in place of the system's. */
  readonly ca?: string | Buffer;
  /** Hears of outages that are being waited out. */
  readonly notify?: (message: string) => void;
}

/**
 * Calls a cell's servers. A call goes to the first one that accepts a connection, and is sent at most once:
 * see `retry.ts` for calls that may be repeated. Any broken connection is reported as UNAVAILABLE.
 */
export interface Connection {
  readonly transport: Transport;
  client<Service extends DescService>(service: Service): Client<Service>;
  /** Whether a failure is an outage that may pass, as opposed to a wrong address or a refusal. */
  mayRecover(error: unknown): boolean;
  notify(message: string): void;
  /** Ends every call in progress. */
  close(): void;
}

/** With this, an agent calls for one of its jobs. It goes with the token, so that no server can overlook it. */
export const RUN_HEADER = "muster-run";

type HeadersInit = ConstructorParameters<typeof Headers>[0];

export function isUnavailable(error: unknown): error is ConnectError {
  return error instanceof ConnectError && error.code === Code.Unavailable;
}

class FailoverConnection implements Connection {
  private endpoints: readonly Endpoint[];
  /** Whether a server has been seen. If none has, the address is more likely wrong than the server away. */
  private reached = false;
  private closed = false;
  /** Calls that wait out one outage together speak of it once. */
  private notified = false;

  readonly transport: Transport = {
    unary: (method, signal, timeoutMs, header, input, values) =>
      this.call(signal, header, (endpoint, headers) =>
        endpoint.transport.unary(method, signal, timeoutMs, headers, input, values),
      ),
    stream: (method, signal, timeoutMs, header, input, values) =>
      this.call(signal, header, async (endpoint, headers) => {
        const response = await endpoint.transport.stream(method, signal, timeoutMs, headers, input, values);
        return { ...response, message: this.watch(endpoint, signal, response.message) };
      }),
  };

  constructor(private readonly options: ConnectOptions) {
    this.endpoints = options.addresses.map((address) => {
      const url = parseAddress(address);
      return new Endpoint(
        url,
        options.trust?.(url) ?? { ca: options.ca },
        options.addresses.length > 1,
        options.socket,
      );
    });
    // A socket that does not answer is that of an agent that is restarting.
    this.reached = options.socket !== undefined;
    if (this.endpoints.length === 0) throw new ConnectError("no address was given", Code.InvalidArgument);
  }

  client<Service extends DescService>(service: Service): Client<Service> {
    return createClient(service, this.transport);
  }

  mayRecover(error: unknown): boolean {
    return isUnavailable(error) && this.reached && !this.closed;
  }

  notify(message: string): void {
    if (!this.notified) this.options.notify?.(message);
    this.notified = true;
  }

  close(): void {
    this.closed = true;
    for (const endpoint of this.endpoints) endpoint.close();
  }

  private async call<T extends object>(
    signal: AbortSignal | undefined,
    header: HeadersInit,
    send: (endpoint: Endpoint, headers: Headers) => Promise<T>,
  ): Promise<T> {
    const [endpoint, headers] = await this.choose(header);
    try {
      const response = await send(endpoint, headers);
      this.reached = true;
      if (!("stream" in response && response.stream)) this.notified = false;
      return response;
    } catch (error) {
      throw this.failed(endpoint, signal, error);
    }
  }

  private async choose(header: HeadersInit): Promise<[Endpoint, Headers]> {
    const reasons: string[] = [];
    for (const endpoint of this.endpoints) {
      if (this.closed) throw new ConnectError("the connection was closed", Code.Canceled);
      try {
        await endpoint.open();
        return [endpoint, this.withToken(endpoint.address, header)];
      } catch (error) {
        if (!isUnavailable(error)) throw error;
        reasons.push(error.rawMessage);
        this.tryLast(endpoint);
      }
    }
    throw new ConnectError(reasons.join("; "), Code.Unavailable);
  }

  private withToken(address: string, header: HeadersInit): Headers {
    const headers = new Headers(header);
    const token = typeof this.options.token === "function" ? this.options.token(address) : this.options.token;
    if (!token) return headers;
    // Headers would refuse it too, but with the token in its message.
    if (!/^[!-~]+$/.test(token)) {
      throw new ConnectError("the token has a space or a character that no token has", Code.Unauthenticated);
    }
    const run = headers.get(RUN_HEADER);
    headers.set("authorization", run === null ? `Bearer ${token}` : `Run ${run}:${token}`);
    return headers;
  }

  private async *watch<T>(endpoint: Endpoint, signal: AbortSignal | undefined, messages: AsyncIterable<T>) {
    try {
      for await (const message of messages) {
        this.notified = false;
        yield message;
      }
    } catch (error) {
      throw this.failed(endpoint, signal, error);
    }
  }

  private failed(endpoint: Endpoint, signal: AbortSignal | undefined, thrown: unknown): unknown {
    if (signal?.aborted || this.closed) return thrown;
    const error = endpoint.explain(thrown);
    if (!isStranger(error)) this.reached = true;
    if (isUnavailable(error)) this.tryLast(endpoint);
    return error;
  }

  private tryLast(endpoint: Endpoint): void {
    this.endpoints = [...this.endpoints.filter((other) => other !== endpoint), endpoint];
  }
}

export function connect(options: ConnectOptions): Connection {
  return new FailoverConnection(options);
}
