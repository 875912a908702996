import type { IncomingHttpHeaders } from "node:http";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import type { Identity } from "./identity.js";

/** What is known of a request before its body is read. */
export interface RequestHead {
  readonly headers: IncomingHttpHeaders;
  readonly isHttp2: boolean;
  readonly encrypted: boolean;
  readonly remoteAddress: string;
}

export const CLIENT_LEFT = new ConnectError("the client went away", Code.Canceled);

export interface Account {
  openCalls: number;
  bytes: number;
  credit: number;
  creditedAtMs: number;
}

export interface Holding {
  readonly account: Account | undefined;
  bytes: number;
}

/** One call on its way through the guards, whichever protocol brought it. */
export class Call {
  identity: Identity | undefined;
  caller: Caller | undefined;
  /** That of the error that the caller got, if any. */
  code: Code | undefined;
  /** Why the call was cut short. */
  interruption: ConnectError | undefined;
  /** Its place among the open calls, or -1. */
  slot = -1;
  /** What the meter counts for it, once it has been admitted. */
  holding: Holding | undefined;
  #controller: AbortController | undefined;

  constructor(
    /** The RPC or route, with none of the caller's text in it. */
    readonly name: string,
    readonly requestId: string,
    readonly head: RequestHead,
  ) {}

  /** Made on first use, since most calls never look at it and it is slow to make. */
  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      if (this.interruption) this.#controller.abort(this.interruption);
    }
    return this.#controller.signal;
  }

  interrupt(reason: ConnectError): void {
    this.interruption ??= reason;
    this.#controller?.abort(this.interruption);
  }
}
