import { randomBytes } from "node:crypto";
import { Code, ConnectError } from "@connectrpc/connect";
import { inCall } from "../../../domain/access/caller.js";
import { Refusal } from "../../../domain/refusal.js";
import type { Logger } from "../../support/logger.js";
import type { Access, Door } from "../door.js";
import { Backlog } from "./backlog.js";
import { Call, CLIENT_LEFT, type RequestHead } from "./call.js";
import { errorOfRefusal, fitTrailer } from "./errors.js";
import type { Authenticator } from "./identity.js";
import { DEFAULT_LIMITS, type Limits, Meter } from "./limits.js";
import { OpenCalls } from "./open-calls.js";
import { needsToken, requireAccess } from "./permission.js";
import { SiteGuard, type SiteOptions } from "./site.js";

export interface CallObserver {
  opened(): void;
  /** With no code for a call that was not refused. */
  closed(name: string, code: Code | undefined): void;
}

export interface GuardOptions extends SiteOptions {
  readonly observer?: CallObserver;
  readonly authenticate: Authenticator;
  readonly logger: Logger;
  readonly limits?: Partial<Limits>;
}

export const REQUEST_ID_HEADER = "x-request-id";
/** Marks a call that has been forwarded once, and must not be again. */
export const FORWARDED_HEADER = "muster-forwarded";
const REQUEST_ID = /^[\w.:/+=-]{1,128}$/;
const RECHECK_INTERVAL_MS = 1000;
const STOPPING = new ConnectError("the server is stopping", Code.Unavailable);

/**
 * What every call passes, whatever its protocol: `open`, then `admit` before its body is read,
 * `explain` for whatever it throws, and `close` when its response is over.
 */
export class GuardChain {
  readonly site: SiteGuard;
  readonly limits: Limits;
  readonly meter: Meter;
  readonly backlog: Backlog<Call>;
  readonly #calls = new OpenCalls();
  readonly #idPrefix = randomBytes(6).toString("base64url");
  #callCount = 0;
  #recheckTimer: NodeJS.Timeout | undefined;
  #stopping = false;

  constructor(private readonly options: GuardOptions) {
    this.site = new SiteGuard(options);
    this.limits = { ...DEFAULT_LIMITS, ...options.limits };
    this.meter = new Meter(this.limits);
    this.backlog = new Backlog(this.limits);
  }

  open(name: string, head: RequestHead): Call {
    const given = head.headers[REQUEST_ID_HEADER];
    const usable = typeof given === "string" && REQUEST_ID.test(given);
    const call = new Call(
      name,
      usable ? given : `${this.#idPrefix}.${(++this.#callCount).toString(36)}`,
      head,
    );
    this.#calls.add(call);
    this.options.observer?.opened();
    return call;
  }

  async admit(call: Call, access: Access): Promise<void> {
    this.site.check(call.head);
    if (this.#stopping) throw STOPPING;
    const { headers } = call.head;
    if (needsToken(access, headers.authorization !== undefined)) {
      const identity = this.options.authenticate(headers.authorization, FORWARDED_HEADER in headers);
      call.identity = identity instanceof Promise ? await identity : identity;
      requireAccess(call.identity.caller, access, call.name);
      call.caller = inCall(call.identity.caller, call.requestId);
      if (call.identity.lapsed) this.#recheckSoon();
    }
    if (call.interruption) throw call.interruption;
    this.meter.admit(call);
  }

  maxMessageBytes(door: Door, access: Access): number {
    const { messageBytes, publicMessageBytes } = this.limits;
    return door.maxMessageBytes ?? (access === "public" ? publicMessageBytes : messageBytes);
  }

  /** Interrupts the call if its credential has been revoked or has expired since it was admitted. */
  recheck(call: Call): void {
    try {
      const refusal = call.identity?.lapsed?.();
      if (refusal) call.interrupt(errorOfRefusal(refusal));
    } catch (error) {
      call.interrupt(this.explain(error, call));
    }
  }

  /** The error as the caller gets it. One that nobody expected is logged, and hidden from the caller. */
  explain(error: unknown, call: Call, signal?: AbortSignal): ConnectError {
    const { logger } = this.options;
    const { name, requestId } = call;
    const known = expected(error, call.interruption ?? signal?.reason);
    call.code ??= known?.code ?? Code.Internal;
    if (known) {
      logger.debug(
        { call: name, requestId, user: call.caller?.user, code: Code[known.code] },
        "call refused",
      );
      return known;
    }
    logger.error({ call: name, requestId, err: error }, "call failed");
    return new ConnectError(`internal error; see request ${requestId} in the server's log`, Code.Internal);
  }

  close(call: Call): void {
    if (this.#calls.delete(call)) this.options.observer?.closed(call.name, call.code);
    this.backlog.remove(call);
    this.meter.release(call);
    call.interrupt(CLIENT_LEFT);
  }

  shutDown(): void {
    this.#stopping = true;
    clearTimeout(this.#recheckTimer);
    for (const call of this.#calls.all()) call.interrupt(STOPPING);
  }

  #recheckSoon(): void {
    this.#recheckTimer ??= setTimeout(() => {
      this.#recheckTimer = undefined;
      for (const call of this.#calls.all()) this.recheck(call);
      if (this.#calls.size > 0) this.#recheckSoon();
    }, RECHECK_INTERVAL_MS).unref();
  }
}

function expected(error: unknown, interruption: unknown): ConnectError | undefined {
  if (error instanceof Refusal) return errorOfRefusal(error);
  if (error instanceof ConnectError) {
    const message = fitTrailer(error.rawMessage);
    return message === error.rawMessage ? error : new ConnectError(message, error.code, error.metadata);
  }
  // Whatever a wait throws when its signal fires, the cause is the signal's.
  return interruption === undefined ? undefined : ConnectError.from(interruption, Code.Canceled);
}
