import { Code } from "@connectrpc/connect";
import type { Caller } from "../../domain/access/caller.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import type { RelayCalls } from "../../gen/muster/v1/relay_service_pb.js";
import type { Logger } from "../support/logger.js";
import { answer } from "./answer.js";
import { Batches } from "./batches.js";
import { Cancellation, failure, type Handler, type RelayedCall, type Reply, type Target } from "./call.js";

/** By the part of a call's target before any slash. */
export type Targets = ReadonlyMap<string, Target>;

const MAX_OPEN_CALLS = 100_000;
const MAX_CACHED_TARGETS = 1000;
const ID = /^[\w.-]{1,64}$/;

/** The server's end of one relay's stream. */
export class Carrier {
  readonly #open = new Map<string, Cancellation>();
  readonly #handlers = new Map<string, Promise<Handler>>();
  readonly #replies = new Batches<Reply & { id: string }>(({ response }) => response.length);
  #end: { readonly error: unknown } | undefined;

  constructor(
    private readonly targets: Targets,
    private readonly caller: Caller,
    private readonly logger: Logger,
  ) {}

  async *serve(messages: AsyncIterable<RelayCalls>, signal: AbortSignal) {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => this.#close(signal.reason));
    this.#listen(messages).then(
      () => this.#close(),
      (error: unknown) => this.#close(error),
    );
    try {
      yield {};
      for await (const replies of this.#replies) yield { replies };
      if (this.#end?.error) throw this.#end.error;
    } finally {
      this.#close();
    }
  }

  async #listen(messages: AsyncIterable<RelayCalls>): Promise<void> {
    for await (const { calls, cancelled } of messages) {
      if (this.#end) return;
      for (const call of calls) this.#take(call);
      for (const id of cancelled) this.#open.get(id)?.cancel("client");
    }
  }

  #take(call: RelayedCall): void {
    const { id } = call;
    if (!ID.test(id) || !ID.test(call.peer) || this.#open.has(id)) {
      throw new Refusal("invalid", `the call ${quoted(id)} has a malformed or repeated id or peer`);
    }
    if (this.#replies.size >= MAX_OPEN_CALLS) throw new Refusal("unavailable", "the relay reads no replies");
    if (this.#open.size >= MAX_OPEN_CALLS) {
      const problem = `a relay is limited to ${MAX_OPEN_CALLS} open calls`;
      this.#replies.add({ id, ...failure(Code.ResourceExhausted, problem) });
      return;
    }
    const cancellation = new Cancellation();
    this.#open.set(id, cancellation);
    void answer(this.#handlerFor(call.target), call, cancellation, this.logger).then((reply) => {
      this.#open.delete(id);
      if (cancellation.reason) return;
      if (reply instanceof Refusal) this.#close(reply);
      else this.#replies.add({ id, ...reply });
    });
  }

  #handlerFor(target: string): Promise<Handler> {
    const known = this.#handlers.get(target);
    if (known) return known;
    const [kind = "", name = ""] = target.split("/", 2);
    const handler =
      this.targets.get(kind)?.(this.caller, name) ??
      Promise.reject(new Refusal("not-found", `a relay cannot stand for ${quoted(target)}`));
    if (this.#handlers.size >= MAX_CACHED_TARGETS) this.#handlers.clear();
    this.#handlers.set(target, handler);
    handler.catch(() => this.#handlers.delete(target));
    return handler;
  }

  #close(error?: unknown): void {
    this.#end ??= { error };
    this.#replies.close();
    for (const cancellation of this.#open.values()) cancellation.cancel("link");
  }
}
