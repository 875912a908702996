import { once } from "node:events";
import { type ClientHttp2Session, connect } from "node:http2";
import type { ConnectionOptions } from "node:tls";
import { Refusal } from "../../../domain/refusal.js";
import type { Engine } from "../../engine/engine.js";
import { ignore } from "../../support/async.js";
import { dropWhenSilent } from "../http2/side.js";

/** How long a call waits for a writer: longer than a failover takes. */
const PATIENCE_MS = 15_000;
const HANDOVER_MS = 2_000;
const REDIAL_MS = 100;
const PING_MS = 5_000;
const CONNECTION_WINDOW_BYTES = 16 << 20;
/** Well below what a server takes on one connection. */
const STREAMS_PER_LINE = 1_000;
/** No limit: Node would count each request that the writer refused halfway for ever. The guards bound the rest. */
const MAX_SESSION_MEMORY_MB = 2 ** 31;

export type Leadership = Pick<Engine, "isWriter" | "writerAddress" | "trouble" | "address" | "on">;

/** One connection to the writer. */
export interface Line {
  readonly address: string;
  readonly session: ClientHttp2Session;
  /** Rejects if the writer does not answer. */
  readonly ready: Promise<unknown>;
  calls: number;
}

/** A follower's connections to the writer. */
export class Upstream {
  readonly #lines = new Set<Line>();
  readonly #waiting = new Set<() => void>();

  constructor(
    private readonly leadership: Leadership,
    private readonly trust: ConnectionOptions,
  ) {
    leadership.on("change", () => {
      // A writer that was frozen would hold its calls for ever.
      for (const { address, session } of this.#lines)
        if (address !== leadership.writerAddress) session.destroy();
      for (const wake of this.#waiting) wake();
    });
  }

  get isWriter(): boolean {
    return this.leadership.isWriter;
  }

  /**
   * Waits until the writer can be reached, and gives a line with one more call counted, or nothing if this
   * server is the writer. Nothing has been sent yet, so a call can wait out a failover whatever it does.
   */
  async reach(signal: AbortSignal): Promise<Line | undefined> {
    const deadline = performance.now() + PATIENCE_MS;
    let problem = "no writer has been elected";
    for (; !this.isWriter; await this.#pause()) {
      signal.throwIfAborted();
      const { writerAddress, trouble, address } = this.leadership;
      if (trouble) throw unavailable(`the server cannot use its log (${trouble.message})`);
      if (performance.now() > deadline) throw unavailable(problem);
      if (writerAddress === address)
        problem = `two servers advertise ${address}; give each its own --advertise`;
      if (!writerAddress || writerAddress === address) continue;
      const line = this.#lineTo(writerAddress);
      line.calls++;
      try {
        await line.ready;
        if (isOpen(line)) return line;
      } catch (error) {
        problem = `the writer at ${writerAddress} does not answer (${(error as Error).message})`;
      }
    }
    return undefined;
  }

  /** For a call from another server, which may have seen this one's election before it has itself. */
  async untilWriter(): Promise<undefined> {
    for (const deadline = performance.now() + HANDOVER_MS; !this.isWriter; await this.#pause())
      if (performance.now() > deadline) throw unavailable("the writer is changing");
  }

  close(): void {
    for (const { session } of this.#lines) session.destroy();
  }

  #pause(): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#waiting.delete(wake);
        clearTimeout(timer);
        resolve();
      };
      const timer = setTimeout(wake, REDIAL_MS);
      this.#waiting.add(wake);
    });
  }

  #lineTo(address: string): Line {
    for (const line of this.#lines) if (isOpen(line) && line.calls < STREAMS_PER_LINE) return line;
    const session = connect(address, { ...this.trust, maxSessionMemory: MAX_SESSION_MEMORY_MB });
    const ready = Promise.race([
      once(session, "remoteSettings").then(() => session.setLocalWindowSize(CONNECTION_WINDOW_BYTES)),
      once(session, "close").then(() => Promise.reject(new Error("the connection was closed"))),
    ]);
    const line = { address, session, ready, calls: 0 };
    this.#lines.add(line);
    session.on("error", ignore).once("close", () => this.#lines.delete(line));
    // The writer may be alive, and out of this server's reach only.
    dropWhenSilent(session, PING_MS, 2);
    return line;
  }
}

function isOpen({ session }: Line): boolean {
  return !session.closed && !session.destroyed;
}

function unavailable(problem: string): Refusal {
  return new Refusal("unavailable", `${problem}; try again`);
}
