import { Option } from "@commander-js/extra-typings";
import { parseDuration, refuse } from "../support/options/parsers.js";

const MAX_TIMEOUT_MS = 30 * 86_400_000;

/** Milliseconds. */
export interface TimeoutFlags {
  readonly heartbeatTimeout?: number;
  readonly registerTimeout?: number;
  readonly shutdownTimeout?: number;
}

function parseTimeout(text: string): number {
  const ms = parseDuration(text);
  return ms > MAX_TIMEOUT_MS ? refuse("the longest is 30d") : ms;
}

export const heartbeatTimeout = new Option(
  "--heartbeat-timeout <duration>",
  "fail a rank that is silent for this long; JAX beats every 50s by default (default: 100s)",
).argParser(parseTimeout);

export const registerTimeout = new Option(
  "--register-timeout <duration>",
  "how long the first rank to start waits for the last (default: 5m)",
).argParser(parseTimeout);

export const shutdownTimeout = new Option(
  "--shutdown-timeout <duration>",
  "how long the first rank to finish, or raise, waits for the last (default: 5m)",
).argParser(parseTimeout);

/** Undefined if none was given. */
export function timeoutsOf(flags: TimeoutFlags) {
  const { heartbeatTimeout: heartbeatMs, registerTimeout: registerMs, shutdownTimeout: shutdownMs } = flags;
  return (heartbeatMs ?? registerMs ?? shutdownMs) ? { heartbeatMs, registerMs, shutdownMs } : undefined;
}
