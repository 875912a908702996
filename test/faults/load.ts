import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import { type Connection, isUnavailable } from "../../infra/client/connection.js";
import type { Replicas } from "../support/replicas.js";
import { History } from "./history.js";

const MOST_ROUNDS = 50_000;
const MOST_TRIES = 2_000;

/** Clients that call the servers in loops until they are stopped, and the history that they write. */
export class Load {
  readonly history = new History();
  /** One for each server, which it tries first. They fail over. */
  readonly roaming: readonly Connection[];
  /** One for each server, which is all that it knows. They wait for a frozen one to wake. */
  readonly loyal: readonly Connection[];
  readonly #loops: Promise<void>[] = [];
  readonly #watching = new AbortController();
  #isStopped = false;
  #hasGivenUp = false;
  #turn = 0;

  constructor(
    readonly replicas: Replicas,
    private readonly leastPauseMs = 0,
  ) {
    const { servers } = replicas;
    this.roaming = servers.map((_, first) =>
      replicas.connect([...servers.slice(first), ...servers.slice(0, first)]),
    );
    this.loyal = servers.map((server) => replicas.connect([server]));
  }

  /** Each in turn. */
  get next(): Connection {
    return this.roaming[this.#turn++ % this.roaming.length];
  }

  /** A round that meets UNAVAILABLE is left at that. */
  repeat(name: string, pauseMs: number, round: () => Promise<unknown>): void {
    const loop = async (): Promise<void> => {
      for (let count = 0; count < MOST_ROUNDS && !this.#isStopped; count++) {
        await round().catch((error) => this.#note(name, error));
        await sleep(Math.max(pauseMs, this.leastPauseMs));
      }
    };
    this.#loops.push(loop());
  }

  /** Repeats a call through outages, as a client with a retry key would. */
  async persist<Result>(call: () => Promise<Result>): Promise<Result> {
    for (let tries = 1; ; tries++) {
      try {
        return await call();
      } catch (error) {
        if (!isUnavailable(error) || tries === MOST_TRIES || this.#hasGivenUp) throw error;
        await sleep(100);
      }
    }
  }

  /** Looks for an acknowledged write, on the next server. */
  async lookFor(
    door: string,
    what: string,
    find: (connection: Connection) => Promise<unknown>,
  ): Promise<void> {
    const found = await find(this.next).catch((error) => {
      if (ConnectError.from(error).code !== Code.NotFound) throw error;
      return false;
    });
    this.history.reads.push({ door, what, fresh: found !== false });
  }

  /** Goes on after `stop`, so that it can catch up. */
  watch(name: string, follow: (signal: AbortSignal) => Promise<void>): void {
    const { signal } = this.#watching;
    follow(signal).catch((error) => signal.aborted || this.#note(name, error));
  }

  /** Waits for the rounds in progress. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    await Promise.all(this.#loops);
  }

  /** No call is repeated from now on. */
  giveUp(): void {
    this.#isStopped = true;
    this.#hasGivenUp = true;
  }

  close(): void {
    this.giveUp();
    this.#watching.abort();
  }

  #note(name: string, error: unknown): void {
    if (!isUnavailable(error)) this.history.surprises.push(`${name}: ${error}`);
  }
}
