import { Refusal } from "../../../domain/refusal.js";
import type { Account, Call } from "./call.js";

const MIB = 1 << 20;

export interface Limits {
  /** Of one request message, as sent and after decompression. */
  readonly messageBytes: number;
  /** Of one request message in a call that takes no token, unless its door says otherwise. */
  readonly publicMessageBytes: number;
  readonly responseBytes: number;
  /** Of messages within messages. */
  readonly nesting: number;
  /** Fields and list items in one request message. Two bytes on the wire can be an object in memory. */
  readonly fields: number;
  /** The bytes of all requests that are being read or answered. */
  readonly bytesInFlight: number;
  /** The bytes of all replies that wait for clients who have stopped reading. */
  readonly unreadBytes: number;
  readonly connections: number;
  readonly openCalls: number;
  /** The limits on one caller do not bind an admin. */
  readonly openCallsPerCaller: number;
  /** Each caller may save up `BURST_SECONDS` of these. 0 means no limit. */
  readonly callsPerSecond: number;
}

export const DEFAULT_LIMITS: Limits = {
  messageBytes: 16 * MIB,
  publicMessageBytes: MIB / 16,
  responseBytes: 256 * MIB,
  nesting: 100,
  fields: 500_000,
  bytesInFlight: 128 * MIB,
  unreadBytes: 128 * MIB,
  connections: 16_384,
  openCalls: 16_384,
  openCallsPerCaller: 2048,
  callsPerSecond: 1000,
};

const BURST_SECONDS = 5;
const MIN_ACCOUNTS_TO_SWEEP = 1024;

/** Counts what open calls hold and how fast each caller makes them, and refuses past the limits. */
export class Meter {
  readonly #accounts = new Map<string, Account>();
  #calls = 0;
  #bytes = 0;
  #sweepAt = MIN_ACCOUNTS_TO_SWEEP;

  constructor(
    private readonly limits: Limits,
    private readonly nowMs: () => number = () => performance.now(),
  ) {}

  admit(call: Call): void {
    const { openCalls } = this.limits;
    if (this.#calls >= openCalls) throw overloaded(`${openCalls} open calls`);
    const account = call.caller?.role === "admin" ? undefined : this.#charge(call);
    call.holding = { account, bytes: 0 };
    this.#calls++;
  }

  /** Counts bytes of the call's request until it is closed or they are dropped. */
  hold(call: Call, bytes: number): void {
    const held = call.holding;
    if (!held) return;
    const { bytesInFlight } = this.limits;
    if (this.#bytes + bytes > bytesInFlight) throw overloaded(`${bytesInFlight} bytes of requests at once`);
    if (held.account && held.account.bytes + bytes > bytesInFlight / 2) {
      throw tooMuch(`${bytesInFlight / 2} bytes of requests at once`);
    }
    this.#bytes += bytes;
    held.bytes += bytes;
    if (held.account) held.account.bytes += bytes;
  }

  drop(call: Call): void {
    const bytes = call.holding?.bytes;
    if (bytes) this.hold(call, -bytes);
  }

  release(call: Call): void {
    if (!call.holding) return;
    this.drop(call);
    if (call.holding.account) call.holding.account.openCalls--;
    call.holding = undefined;
    this.#calls--;
  }

  #charge(call: Call): Account {
    const { openCallsPerCaller, callsPerSecond } = this.limits;
    const account = this.#accountOf(call.caller ? `user ${call.caller.user}` : call.head.remoteAddress);
    if (account.openCalls >= openCallsPerCaller) throw tooMuch(`${openCallsPerCaller} open calls`);
    if (callsPerSecond > 0) {
      if (this.#topUp(account) < 1) throw tooMuch(`${callsPerSecond} calls a second`);
      account.credit--;
    }
    account.openCalls++;
    return account;
  }

  #topUp(account: Account): number {
    const { callsPerSecond } = this.limits;
    const nowMs = this.nowMs();
    const earned = ((nowMs - account.creditedAtMs) / 1000) * callsPerSecond;
    account.credit = Math.min(account.credit + earned, callsPerSecond * BURST_SECONDS);
    account.creditedAtMs = nowMs;
    return account.credit;
  }

  #accountOf(key: string): Account {
    const known = this.#accounts.get(key);
    if (known) return known;
    const credit = this.limits.callsPerSecond * BURST_SECONDS;
    if (this.#accounts.size >= this.#sweepAt) {
      for (const [other, account] of this.#accounts) {
        if (account.openCalls === 0 && this.#topUp(account) >= credit) this.#accounts.delete(other);
      }
      this.#sweepAt = Math.max(MIN_ACCOUNTS_TO_SWEEP, 2 * this.#accounts.size);
    }
    const account = { openCalls: 0, bytes: 0, credit, creditedAtMs: this.nowMs() };
    this.#accounts.set(key, account);
    return account;
  }
}

// UNAVAILABLE is the code that clients retry. RESOURCE_EXHAUSTED is for a request that can never pass.
function overloaded(limit: string): Refusal {
  return new Refusal("unavailable", `the server is at its limit of ${limit}; try again shortly`);
}

function tooMuch(limit: string): Refusal {
  return new Refusal("unavailable", `one caller is limited to ${limit}; try again shortly`);
}
