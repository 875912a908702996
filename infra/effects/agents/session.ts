import { setTimeout as sleep } from "node:timers/promises";
import { type DescMessage, isMessage, type MessageInitShape, type MessageShape } from "@bufbuild/protobuf";
import { agentAs, type Caller } from "../../../domain/access/caller.js";
import { Refusal } from "../../../domain/refusal.js";
import {
  type AgentIdentity,
  copiedDirectory,
  markHeard,
  reportMissingPods,
  reportNodes,
  reportPod,
} from "../../../domain/workflows/agent-reports.js";
import type {
  AgentMessage,
  Hello,
  OutputData,
  OutputRequestSchema,
  PodReport,
  PodSignalled,
  ServerMessageSchema,
  SessionAnswer,
  SessionRequestSchema,
  SignalPodSchema,
} from "../../../gen/muster/v1/agent_service_pb.js";
import {
  OutputDataSchema,
  PodSignalledSchema,
  SessionAnswerSchema,
} from "../../../gen/muster/v1/agent_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import { Mailbox } from "../../support/mailbox.js";

export type ToAgent = MessageInitShape<typeof ServerMessageSchema>;

/** An agent that leaves so many messages unread is dropped. It gets what still matters when it returns. */
const MAX_UNREAD = 100_000;

/** A connection may be dead, and an agent of 0.1.0 ignores a signal. */
const ANSWER_TIMEOUT_MS = 10_000;

/** One connection of one agent. */
export class AgentSession {
  readonly outgoing = new Mailbox<ToAgent>();
  readonly identity: AgentIdentity;
  private readonly caller: Caller;
  /** The agent has been told what to do about the pods of its hello, and may be given work. */
  greeted = false;
  readonly #requests = new Map<number, (answer: unknown) => void>();
  #lastRequestId = 0;

  constructor(
    private readonly engine: Engine,
    caller: Caller,
    { cluster, agentId, incarnation, nodes }: Hello,
  ) {
    this.caller = agentAs(caller, cluster, (nodes.length === 1 && nodes[0]?.name) || agentId);
    this.identity = { cluster, agentId, incarnation };
  }

  send(kind: ToAgent["kind"]): void {
    this.outgoing.send({ kind } as ToAgent);
    if (this.outgoing.size > MAX_UNREAD)
      this.close(new Refusal("unavailable", "the agent does not read its messages"));
  }

  close(error?: unknown): void {
    this.outgoing.close(error);
    for (const answer of this.#requests.values()) answer(undefined);
    this.#requests.clear();
  }

  /** Refuses an agent that may not be who it says it is. `earlier` is the open session with the same agent id. */
  async admit(hello: Hello, earlier: AgentSession | undefined): Promise<void> {
    // An agent that was restarted has left a dead connection at most, so one that answers is another agent.
    if (earlier && earlier.identity.incarnation !== hello.incarnation && (await earlier.#answers())) {
      throw copiedDirectory("another agent that is running");
    }
    await this.engine.execute(this.caller, (state, context) => reportMissingPods(state, context, hello));
  }

  /** Brings the state in line with what the agent has. */
  async greet(hello: Hello, welcome: ToAgent["kind"]): Promise<void> {
    const { engine, caller, identity } = this;
    // Exits are recorded before nodes, since a node that is taken away takes its runs with it.
    const answers = hello.pods.map((report) => this.#answerTo(report));
    const [answered] = await Promise.all([
      Promise.all(answers),
      engine.execute(caller, (state) => reportNodes(state, identity, hello.nodes)),
      engine.execute(caller, (state, context) => markHeard(state, context, identity.agentId)),
    ]);
    for (const kind of [welcome, ...answered]) if (kind) this.send(kind);
    this.greeted = true;
  }

  async receive({ kind }: AgentMessage): Promise<void> {
    if (kind.case === "hello") throw new Refusal("invalid", "a session has only one hello");
    if (kind.case === "nodes") {
      await this.engine.execute(this.caller, (state) => reportNodes(state, this.identity, kind.value.nodes));
    } else if (kind.case === "report") {
      const answer = await this.#answerTo(kind.value);
      if (answer) this.send(answer);
    } else if (kind.case === "output" || kind.case === "signalled" || kind.case === "session") {
      this.#requests.get(kind.value.requestId)?.(kind.value);
      this.#requests.delete(kind.value.requestId);
    }
  }

  /** Undefined if the session ends first. */
  readOutput(request: MessageInitShape<typeof OutputRequestSchema>): Promise<OutputData | undefined> {
    return this.#ask(
      (requestId) => ({ case: "readOutput", value: { ...request, requestId } }),
      OutputDataSchema,
    );
  }

  /** Passes on a call about a session inside a pod. Undefined if the agent's own session ends first. */
  session(request: MessageInitShape<typeof SessionRequestSchema>): Promise<SessionAnswer | undefined> {
    return this.#ask(
      (requestId) => ({ case: "session", value: { ...request, requestId } }),
      SessionAnswerSchema,
    );
  }

  /** Undefined if the session ends first, or the agent does not answer. */
  signal(request: MessageInitShape<typeof SignalPodSchema>): Promise<PodSignalled | undefined> {
    return Promise.race([
      this.#ask((requestId) => ({ case: "signal", value: { ...request, requestId } }), PodSignalledSchema),
      sleep(ANSWER_TIMEOUT_MS, undefined, { ref: false }),
    ]);
  }

  /** Every agent answers a request for output, if only to say that it names no pod. */
  async #answers(): Promise<boolean> {
    return !!(await Promise.race([this.readOutput({}), sleep(ANSWER_TIMEOUT_MS, undefined, { ref: false })]));
  }

  #ask<Schema extends DescMessage>(
    message: (requestId: number) => ToAgent["kind"],
    schema: Schema,
  ): Promise<MessageShape<Schema> | undefined> {
    if (this.outgoing.isClosed) return Promise.resolve(undefined);
    const requestId = ++this.#lastRequestId;
    return new Promise((resolve) => {
      this.#requests.set(requestId, (answer) => resolve(isMessage(answer, schema) ? answer : undefined));
      this.send(message(requestId));
    });
  }

  async #answerTo(report: PodReport): Promise<ToAgent["kind"] | undefined> {
    const { ref } = report;
    const verdict = await this.engine.execute(this.caller, (state, { nowMs }) =>
      reportPod(state, this.identity, report, nowMs),
    );
    if (verdict === "keep" || !ref) return undefined;
    if (verdict === "forget") return { case: "forget", value: ref };
    return { case: "stop", value: { ref, reason: "its lease has ended", immediately: true } };
  }
}
