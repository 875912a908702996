import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type Client, Code, ConnectError } from "@connectrpc/connect";
import type {
  AgentMessageSchema,
  AgentService,
  OutputRequest,
  PodReport,
  ServerMessage,
  SignalPod,
} from "../../gen/muster/v1/agent_service_pb.js";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import type { Logger } from "../support/logger.js";
import { type Executor, messageOf } from "./executor.js";
import type { Ledger } from "./ledger.js";
import { answerSession } from "./sessions.js";

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 3_000;
const WELCOME_TIMEOUT_MS = 30_000;
const LONGEST_OUTPUT_WAIT_MS = 60_000;
const HOPELESS = [Code.InvalidArgument, Code.AlreadyExists, Code.PermissionDenied];

type Outgoing = NonNullable<MessageInitShape<typeof AgentMessageSchema>["kind"]>;

export interface SessionOptions {
  readonly client: Client<typeof AgentService>;
  readonly identity: { readonly cluster: string; readonly agentId: string; readonly incarnation: string };
  readonly executor: Executor;
  readonly ledger: Ledger;
  readonly logger: Logger;
  /** When the agent will leave. */
  readonly leaveMs?: number;
  onWelcome(): void;
}

/** The agent's line to the server: one stream at a time, and a new one whenever it breaks. */
export class Session {
  readonly #closing = new AbortController();
  #outbox: PassThrough | undefined;
  #withdrawn = false;
  #everWelcomed = false;
  #retryMs = FIRST_RETRY_MS;
  #lastProblem = "";

  constructor(private readonly options: SessionOptions) {
    options.ledger.on("report", (value: PodReport) => this.#send({ case: "report", value }));
    options.executor.onSamples = (pods) => this.#send({ case: "samples", value: { pods } });
    options.ledger.on("nodes", () => this.#send({ case: "nodes", value: { nodes: this.#nodes() } }));
  }

  /** Resolves once closed. Rejects if the server refuses the agent for good. */
  async run(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      const error = await this.#converse().catch((thrown: unknown) => ConnectError.from(thrown));
      if (signal.aborted) return;
      if (error && this.#isHopeless(error))
        throw new Error(`the server refused this agent: ${error.rawMessage}`);
      this.#complain(error?.rawMessage ?? "the server ended the session");
      // Jitter keeps a cluster's agents from all returning at once.
      await sleep(this.#retryMs * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => {});
      this.#retryMs = Math.min(2 * this.#retryMs, LONGEST_RETRY_MS);
    }
  }

  /** Tells the server to give the nodes no more work. */
  withdraw(): void {
    this.#withdrawn = true;
    this.options.ledger.nodesChanged();
  }

  /** Removes the nodes and ends the stream. `run` resolves when the server has read that much. */
  sayGoodbye(): void {
    this.#send({ case: "nodes", value: { nodes: [] } });
    this.#outbox?.end();
    this.#outbox = undefined;
    this.#closing.abort();
  }

  close(): void {
    this.#closing.abort();
    this.#hangUp();
  }

  #hangUp = (): void => {};

  /** A bad token at the start is a mistake to show. Later, the agent stays with its pods. */
  #isHopeless({ code }: ConnectError): boolean {
    return HOPELESS.includes(code) || (code === Code.Unauthenticated && !this.#everWelcomed);
  }

  #complain(problem: string): void {
    if (problem !== this.#lastProblem) this.options.logger.warn({ problem }, "no session; trying again");
    this.#lastProblem = problem;
  }

  #nodes(): ReturnType<Executor["nodes"]> {
    const { executor, leaveMs } = this.options;
    const leaveTime = leaveMs === undefined ? undefined : timestampFromMs(leaveMs);
    return executor
      .nodes()
      .map((node) => ({ ...node, leaveTime, unschedulable: node.unschedulable || this.#withdrawn }));
  }

  /** Without a stream this does nothing: the next hello says it all. */
  #send(kind: Outgoing): void {
    this.#outbox?.write({ kind });
  }

  async #converse(): Promise<undefined> {
    const { client, identity, ledger } = this.options;
    const call = new AbortController();
    const outbox = new PassThrough({ objectMode: true });
    this.#outbox = outbox;
    this.#hangUp = () => call.abort();
    this.#send({ case: "hello", value: { ...identity, nodes: this.#nodes(), pods: ledger.reports() } });
    let timer = setTimeout(() => call.abort(new Error("the server did not answer")), WELCOME_TIMEOUT_MS);
    try {
      for await (const { kind } of client.session(outbox, { signal: call.signal })) {
        if (kind.case === "welcome") {
          clearTimeout(timer);
          const beat = (): void => this.#send({ case: "heartbeat", value: {} });
          timer = setInterval(beat, Math.max(kind.value.heartbeatIntervalMs, FIRST_RETRY_MS));
          this.#welcomed();
        } else if (this.#outbox === outbox) this.#obey(kind, outbox);
      }
    } finally {
      clearTimeout(timer);
      this.#outbox = undefined;
      outbox.end();
      call.abort();
    }
    return undefined;
  }

  #welcomed(): void {
    const { logger, identity, ledger, onWelcome } = this.options;
    logger.info({ cluster: identity.cluster, pods: ledger.size }, "connected to the server");
    this.#everWelcomed = true;
    this.#retryMs = FIRST_RETRY_MS;
    this.#lastProblem = "";
    onWelcome();
  }

  #obey(kind: ServerMessage["kind"], outbox: PassThrough): void {
    const { executor, ledger } = this.options;
    if (kind.case === "assign") ledger.assign(executor, kind.value);
    else if (kind.case === "forget") ledger.forget(executor, kind.value);
    else if (kind.case === "stop" && kind.value.ref) {
      const { ref, reason, immediately, mayRunAgain } = kind.value;
      ledger.stop(executor, ref, {
        cause: Cause.CANCELLED,
        message: reason || "cancelled",
        immediately,
        mayRunAgain,
      });
    } else if (kind.case === "setDeadline" && kind.value.ref) {
      executor.setDeadline?.(kind.value.ref, kind.value.deadlineSeconds);
    } else if (kind.case === "session") {
      void answerSession(executor.sessions, kind.value).then(
        (value) => this.#outbox === outbox && this.#send({ case: "session", value }),
      );
    } else if (kind.case === "readOutput" || kind.case === "signal") {
      const answering = kind.case === "signal" ? this.#signal(kind.value) : this.#readOutput(kind.value);
      // A request id means nothing on a later stream.
      void answering.then((answer) => this.#outbox === outbox && this.#send(answer));
    }
  }

  async #signal({ requestId, ref, signal, scope }: SignalPod): Promise<Outgoing> {
    const { executor } = this.options;
    try {
      if (!ref || !executor.signal) throw new Error("this node's executor cannot send signals");
      await executor.signal(ref, signal, scope);
      return { case: "signalled", value: { requestId } };
    } catch (error) {
      return { case: "signalled", value: { requestId, error: messageOf(error) } };
    }
  }

  async #readOutput({
    requestId,
    ref,
    cursor,
    waitMs,
    tailLines,
    attached,
  }: OutputRequest): Promise<Outgoing> {
    const patience = new AbortController();
    if (waitMs === 0) patience.abort();
    const timer = setTimeout(() => patience.abort(), Math.min(waitMs, LONGEST_OUTPUT_WAIT_MS)).unref();
    try {
      if (!ref) throw new Error("the request names no pod");
      const page = await this.options.executor.readOutput(ref, cursor, patience.signal, {
        tailLines,
        attached,
      });
      return { case: "output", value: { requestId, ...page } };
    } catch (error) {
      return { case: "output", value: { requestId, cursor, error: messageOf(error) } };
    } finally {
      clearTimeout(timer);
    }
  }
}
