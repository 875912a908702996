import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Connection } from "./connection.js";

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;
/** Covers a restart, or a failover between replicas. */
const CALL_PATIENCE_MS = 60_000;

/** Paces the attempts during one outage, and speaks of it once. */
class Outage {
  private readonly startMs = performance.now();
  private pauseMs = FIRST_PAUSE_MS;

  constructor(
    private readonly connection: Connection,
    private readonly patienceMs: number,
  ) {}

  /** Throws the error unless another attempt is worthwhile. */
  async pause(error: unknown, signal?: AbortSignal): Promise<void> {
    if (!this.connection.mayRecover(error) || performance.now() - this.startMs > this.patienceMs) throw error;
    if (this.pauseMs === FIRST_PAUSE_MS) {
      this.connection.notify(`Waiting for the server: ${ConnectError.from(error).rawMessage}`);
    }
    await sleep(this.pauseMs * (0.5 + Math.random() / 2), undefined, { signal });
    this.pauseMs = Math.min(this.pauseMs * 2, LONGEST_PAUSE_MS);
  }
}

/** Repeats a call through an outage. Only for calls that have no second effect. */
export async function retrying<T>(connection: Connection, call: () => Promise<T>): Promise<T> {
  let outage: Outage | undefined;
  for (;;) {
    try {
      return await call();
    } catch (error) {
      outage ??= new Outage(connection, CALL_PATIENCE_MS);
      await outage.pause(error);
    }
  }
}

/**
 * Opens a stream again after each outage, however long; `open` must pick up where the last one broke.
 * The stream ends quietly when `signal` is aborted.
 */
export async function* resuming<T>(
  connection: Connection,
  open: (signal: AbortSignal) => AsyncIterable<T>,
  signal?: AbortSignal,
): AsyncGenerator<T> {
  let outage: Outage | undefined;
  while (!signal?.aborted) {
    // Leaving a `for await` does not by itself end the call on the server.
    const call = new AbortController();
    const abort = (): void => call.abort();
    signal?.addEventListener("abort", abort);
    try {
      for await (const message of open(call.signal)) {
        outage = undefined;
        yield message;
      }
      return;
    } catch (error) {
      outage ??= new Outage(connection, Number.POSITIVE_INFINITY);
      await outage.pause(error, signal).catch((reason: unknown) => {
        if (!signal?.aborted) throw reason;
      });
    } finally {
      signal?.removeEventListener("abort", abort);
      abort();
    }
  }
}

export function isNotFound(error: unknown): boolean {
  return ConnectError.from(error).code === Code.NotFound;
}
