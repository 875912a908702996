import { setTimeout as sleep } from "node:timers/promises";
import { LogDamaged, LogMisconfigured, LogUnavailable } from "../log.js";
import type { KafkaOptions } from "./options.js";
import { Session } from "./session.js";

/** Outlasts Kafka's choice of a new partition leader, which takes 9 s by default. */
const PATIENCE_MS = 20_000;
/** Silence is counted in ticks, so that a process that was frozen does not blame Kafka. */
const TICK_MS = 500;
const FIRST_PAUSE_MS = 25;
const LONGEST_PAUSE_MS = 500;
const HOPELESS = /SASL|AUTHORIZATION_FAILED|INVALID_TOPIC|POLICY_VIOLATION|MESSAGE_TOO_LARGE|certificate/;

/** Retries work against Kafka, each time on new connections and from the next broker in the list. */
export class Link<Ready> {
  readonly #options: KafkaOptions;
  readonly #prepare: (session: Session) => Promise<Ready>;
  #current: { readonly session: Session; readonly ready: Promise<Ready> } | undefined;
  #sessions = 0;
  #closed = false;
  /** How many times any broker has sent something. */
  #hearings = 0;

  /** With `silenceMs`, work is given up early once no broker at all has answered for so long. */
  constructor(
    options: KafkaOptions,
    prepare: (session: Session) => Promise<Ready>,
    private readonly silenceMs = Number.POSITIVE_INFINITY,
  ) {
    for (const broker of options.brokers.length > 0 ? options.brokers : [""]) {
      const port = Number(/^[\w.-]+:(\d+)$/.exec(broker)?.[1]);
      if (!(port > 0 && port < 65_536))
        throw new LogMisconfigured(`A Kafka broker is HOST:PORT, not "${broker}"`);
    }
    this.#options = options;
    this.#prepare = prepare;
  }

  async run<T>(work: (ready: Ready) => Promise<T>, patienceMs = PATIENCE_MS): Promise<T> {
    let [deadline, hearings, silentMs] = [performance.now() + patienceMs, this.#hearings, 0];
    const timer = setInterval(() => {
      silentMs = hearings === this.#hearings ? silentMs + TICK_MS : 0;
      hearings = this.#hearings;
      if (silentMs < this.silenceMs) return;
      deadline = 0;
      this.#current?.session.close(`no broker has answered for ${this.silenceMs / 1000} s`);
    }, TICK_MS).unref();
    try {
      return await this.#retry(work, () => deadline);
    } finally {
      clearInterval(timer);
    }
  }

  async #retry<T>(work: (ready: Ready) => Promise<T>, deadline: () => number): Promise<T> {
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      if (this.#closed) throw new LogUnavailable("The log is closed");
      this.#current ??= this.#open();
      const current = this.#current;
      try {
        return await work(await current.ready);
      } catch (error) {
        if ([LogDamaged, LogMisconfigured, LogUnavailable].some((kind) => error instanceof kind)) throw error;
        current.session.close();
        if (this.#current === current) this.#current = undefined;
        this.#giveUpIfDue(error, deadline());
      }
      await sleep(pauseMs);
    }
  }

  close(): void {
    this.#closed = true;
    this.#current?.session.close();
  }

  #open(): { session: Session; ready: Promise<Ready> } {
    const { brokers } = this.#options;
    const seed = brokers[this.#sessions++ % brokers.length] ?? "";
    const session = new Session(this.#options, seed, () => this.#hearings++);
    return { session, ready: this.#prepare(session) };
  }

  #giveUpIfDue(cause: unknown, deadline: number): void {
    const { message, type } = rootCause(cause);
    const kafka = `Kafka at ${this.#options.brokers.join(",")}`;
    // A handshake that merely timed out or was cut off also mentions SASL.
    if (
      HOPELESS.test(`${type} ${message}`) &&
      !/timed out|connect/i.test(message.replace(/.*certificate.*/, ""))
    ) {
      throw new LogMisconfigured(`${kafka} cannot be used: ${message}`, { cause });
    }
    if (performance.now() > deadline)
      throw new LogUnavailable(`${kafka} is unavailable: ${message}`, { cause });
  }
}

/** kafkajs wraps a broker's answer in several errors of its own. `type` is the protocol's name for it. */
export function rootCause(error: unknown): { message: string; type: string } {
  if (!(error instanceof Error)) return { message: String(error), type: "" };
  const inner =
    error.cause ?? ("errors" in error && Array.isArray(error.errors) ? error.errors[0] : undefined);
  if (inner instanceof Error) return rootCause(inner);
  return { message: error.message, type: "type" in error ? String(error.type) : "" };
}
