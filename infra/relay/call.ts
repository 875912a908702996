import type { Caller } from "../../domain/access/caller.js";
import type { RelayCall, RelayReply } from "../../gen/muster/v1/relay_service_pb.js";

export const MAX_RELAYED_BYTES = 60 * 2 ** 20;

/** A unary gRPC call on its way from a relay's port to the writer. */
export type RelayedCall = Pick<RelayCall, "id" | "target" | "method" | "request" | "peer">;

export type Reply = Pick<RelayReply, "response" | "code" | "message" | "details">;

export const NO_BYTES: Uint8Array = new Uint8Array(0);

export function failure(code: number, message: string, details = ""): Reply {
  return { response: NO_BYTES, code, message, details };
}

export function success(response: Uint8Array): Reply {
  return { response, code: 0, message: "", details: "" };
}

/** Takes calls to the writer, again and again if need be. */
export interface Upstream {
  /** `settle` is called at most once, and later. What this returns withdraws the call. */
  send(call: RelayedCall, settle: (reply: Reply) => void): () => void;
}

/** Why nobody waits for a call any more: its client has gone, or the relay will send it again. */
export type Abandonment = "client" | "link";

/** A call's cancellation, cheaper than an AbortSignal. It takes one listener. */
export class Cancellation {
  reason: Abandonment | undefined;
  listener: ((reason: Abandonment) => void) | undefined;

  cancel(reason: Abandonment): void {
    if (this.reason) return;
    this.reason = reason;
    this.listener?.(reason);
  }
}

/**
 * Gives the encoded response. A `Refusal` with the code "unavailable" makes the relay hold the call and
 * send it again; any other `Refusal` or `ConnectError` goes to the client.
 */
export type Handler = (call: RelayedCall, cancellation: Cancellation) => Promise<Uint8Array>;

/** What a relay can stand for. `name` is what follows the slash in a call's target. It refuses a caller who may not. */
export type Target = (caller: Caller, name: string) => Promise<Handler>;
