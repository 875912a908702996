import { parseTimeout } from "@connectrpc/connect/protocol-grpc";
import type { Reply } from "./call.js";

/** In both dialects their responses are the same bytes: the coordinator's incarnation. */
const TEACHES = /\.CoordinationService\/(RegisterTask|Heartbeat)$/;
const HEARTBEAT = ".CoordinationService/Heartbeat";
const LONGEST_WAIT_MS = 5000;

/** A JAX process dies of one heartbeat that has no answer in time, so a relay answers when the server does not. */
export class HeartbeatStandIn {
  #reply: Reply | undefined;

  learn(method: string, reply: Reply): void {
    if (!this.#reply && reply.code === 0 && TEACHES.test(method)) this.#reply = reply;
  }

  /** If the call is a heartbeat, answers it when a third of its time has gone. */
  watch(method: string, timeout: unknown, answer: (reply: Reply) => void): NodeJS.Timeout | undefined {
    const reply = this.#reply;
    if (!reply || !method.endsWith(HEARTBEAT)) return undefined;
    const { timeoutMs = Number.POSITIVE_INFINITY } = parseTimeout(
      typeof timeout === "string" ? timeout : null,
      Number.POSITIVE_INFINITY,
    );
    return setTimeout(answer, Math.min(timeoutMs / 3, LONGEST_WAIT_MS), reply);
  }
}
