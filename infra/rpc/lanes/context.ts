import type { DescMethod, DescService } from "@bufbuild/protobuf";
import {
  Code,
  ConnectError,
  type ContextValues,
  createContextValues,
  type HandlerContext,
} from "@connectrpc/connect";
import { CALLER, REQUEST_ID } from "../door.js";
import { webHeaders } from "../exchange.js";
import type { Call } from "../guards/call.js";

/** Node fires a longer timer at once, so a deadline beyond this is taken as none. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export function valuesOf(call: Call): ContextValues {
  return createContextValues().set(CALLER, call.caller).set(REQUEST_ID, call.requestId);
}

/** A handler's context for a call that does not go through Connect. It builds only what is asked for. */
export class LazyContext implements HandlerContext {
  readonly values: ContextValues;
  readonly requestMethod = "POST";
  readonly #deadlineMs: number | undefined;
  #timer: NodeJS.Timeout | undefined;
  #requestHeader: Headers | undefined;
  /** Undefined unless the handler has touched them. */
  setHeaders: Headers | undefined;
  setTrailers: Headers | undefined;

  constructor(
    private readonly call: Call,
    readonly method: DescMethod,
    readonly protocolName: string,
    timeoutMs?: number,
  ) {
    this.values = valuesOf(call);
    this.#deadlineMs =
      timeoutMs !== undefined && timeoutMs <= MAX_TIMEOUT_MS ? Date.now() + timeoutMs : undefined;
  }

  readonly timeoutMs = (): number | undefined => this.#deadlineMs && this.#deadlineMs - Date.now();

  get service(): DescService {
    return this.method.parent;
  }

  get url(): string {
    const { headers, encrypted } = this.call.head;
    return `${encrypted ? "https" : "http"}://${headers[":authority"] ?? headers.host}/${this.call.name}`;
  }

  get signal(): AbortSignal {
    const { signal } = this.call;
    const timeoutMs = this.timeoutMs();
    if (timeoutMs !== undefined && !this.#timer && !signal.aborted) {
      const late = (): void =>
        this.call.interrupt(new ConnectError("the operation timed out", Code.DeadlineExceeded));
      this.#timer = setTimeout(late, timeoutMs);
      signal.addEventListener("abort", () => clearTimeout(this.#timer));
    }
    return signal;
  }

  get requestHeader(): Headers {
    this.#requestHeader ??= webHeaders(this.call);
    return this.#requestHeader;
  }

  get responseHeader(): Headers {
    this.setHeaders ??= new Headers();
    return this.setHeaders;
  }

  get responseTrailer(): Headers {
    this.setTrailers ??= new Headers();
    return this.setTrailers;
  }
}
