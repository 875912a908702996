import { setTimeout as sleep } from "node:timers/promises";
import type { Caller } from "../../../domain/access/caller.js";
import { Refusal } from "../../../domain/refusal.js";
import type { State } from "../../../domain/workflows/state.js";
import type { AgentMessage, Hello } from "../../../gen/muster/v1/agent_service_pb.js";
import type { Core } from "../../engine/core.js";
import type { Payloads } from "../../log/payloads/payloads.js";
import { OrderSender } from "./order-sender.js";
import { GATHERING_MS, Presence } from "./presence.js";
import { AgentSession, type ToAgent } from "./session.js";
import { Turnstile } from "./turnstile.js";
import { Uses } from "./uses.js";

/** How many of one agent's messages may wait for the log before the server stops reading. */
const MAX_IN_FLIGHT = 1_000;

/** When a whole cluster connects at once, other calls are answered after every so many of its nodes. */
const NODES_PER_TURN = 50;
/** A turn waits for the read models for no longer than this, since the leases of those in line run on. */
const MAX_REST_MS = 25;
const GATHERING_POLL_MS = 100;

/** The agents that are connected to this writer. */
export class AgentHub {
  readonly uses: Uses;
  readonly #sessions = new Map<string, AgentSession>();
  readonly #orders: OrderSender;
  readonly #presence: Presence;
  readonly #turnstile = new Turnstile(NODES_PER_TURN, () =>
    Promise.race([this.core.query(() => undefined), sleep(MAX_REST_MS)]),
  );
  #readyMs = performance.now();

  constructor(
    private readonly core: Core,
    private readonly leaseTimeoutMs: number,
    payloads: Payloads,
  ) {
    this.uses = new Uses(core.engine);
    this.#orders = new OrderSender(core, this.#sessions, payloads);
    this.#presence = new Presence(core.engine, leaseTimeoutMs, {
      // One whose hello is still on its way to the log counts too.
      has: (agentId) => this.#sessions.get(agentId)?.outgoing.isClosed === false,
      drop: (agentId) =>
        this.#sessions.get(agentId)?.close(new Refusal("unavailable", "the agent has not been heard")),
    });
    core.engine.on("ready", () => {
      this.#readyMs = performance.now();
    });
    core.engine.on("reset", () => this.#dropAll("the server is catching up with its log"));
  }

  /** This server has only just become the writer, so an agent that is missing may be on its way. */
  get isGathering(): boolean {
    return performance.now() < this.#readyMs + GATHERING_MS;
  }

  /** Resolves once an agent that is not heard is really silent, and not on its way to a new writer. */
  async gathered(): Promise<void> {
    const isMissing = ({ capacity }: State): boolean =>
      [...capacity.agents.values()].some(({ heard }) => !heard);
    while (this.isGathering && (await this.core.engine.read(isMissing))) await sleep(GATHERING_POLL_MS);
  }

  sessionOf(agentId: string): AgentSession | undefined {
    const session = this.#sessions.get(agentId);
    return session?.greeted && !session.outgoing.isClosed ? session : undefined;
  }

  /** Serves one connection, from its hello until either side ends it. */
  async *serve(
    caller: Caller,
    messages: AsyncIterable<AgentMessage>,
    signal: AbortSignal,
  ): AsyncIterable<ToAgent> {
    const incoming = messages[Symbol.asyncIterator]();
    const first: IteratorResult<AgentMessage, undefined> = await incoming.next();
    if (first.value?.kind.case !== "hello") throw new Refusal("invalid", "a session starts with a hello");
    const hello = first.value.kind.value;
    const session = new AgentSession(this.core.engine, caller, hello);
    await this.#turnstile.pass(hello.nodes.length);
    signal.throwIfAborted();
    await session.admit(hello, this.#sessions.get(hello.agentId));
    signal.throwIfAborted();
    const abort = (): void => session.close(signal.reason);
    signal.addEventListener("abort", abort);
    try {
      await this.#open(session, hello);
      this.#listen(session, incoming).then(
        () => session.close(),
        (error: unknown) => session.close(error),
      );
      yield* session.outgoing;
    } finally {
      signal.removeEventListener("abort", abort);
      this.#release(session);
    }
  }

  close(): void {
    this.#presence.close();
    this.#dropAll("the server is stopping");
  }

  async #open(session: AgentSession, hello: Hello): Promise<void> {
    const { agentId, cluster } = hello;
    this.#sessions.get(agentId)?.close(new Refusal("unavailable", "the agent has opened a newer session"));
    this.#sessions.set(agentId, session);
    this.#presence.hear(agentId);
    const value = { heartbeatIntervalMs: this.#presence.windowMs, leaseTimeoutMs: this.leaseTimeoutMs };
    await session.greet(hello, { case: "welcome", value });
    this.#orders.catchUp(agentId);
    this.core.logger.info({ agentId, cluster, nodes: hello.nodes.length }, "agent connected");
  }

  async #listen(session: AgentSession, incoming: AsyncIterator<AgentMessage>): Promise<void> {
    let last = Promise.resolve();
    for (let count = 1, next = await incoming.next(); !next.done; count++, next = await incoming.next()) {
      if (session.outgoing.isClosed) return;
      this.#presence.hear(session.identity.agentId);
      const { kind } = next.value;
      const receiving =
        kind.case === "samples"
          ? this.uses.hear(session.identity.agentId, kind.value.pods)
          : session.receive(next.value);
      const handled = receiving.catch((error: unknown) => session.close(error));
      if (kind.case === "report" || kind.case === "nodes") last = handled;
      if (count % MAX_IN_FLIGHT === 0) await last;
    }
    await last;
  }

  #release(session: AgentSession): void {
    const { agentId } = session.identity;
    session.close();
    if (this.#sessions.get(agentId) !== session) return;
    this.#sessions.delete(agentId);
    this.#presence.disconnected(agentId);
    this.uses.forget(agentId);
    if (session.greeted) this.core.logger.info({ agentId }, "agent disconnected");
  }

  #dropAll(reason: string): void {
    for (const session of this.#sessions.values()) session.close(new Refusal("unavailable", reason));
    for (const agentId of this.#sessions.keys()) this.uses.forget(agentId);
    this.#sessions.clear();
  }
}
