import { setTimeout as sleep } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, createClient, type Transport } from "@connectrpc/connect";
import { type RelayCallsSchema, RelayService } from "../../gen/muster/v1/relay_service_pb.js";
import type { Logger } from "../support/logger.js";
import { Batches } from "./batches.js";
import { failure, type RelayedCall, type Reply, type Upstream } from "./call.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
/** Dialling again does not cure these. */
const LASTING = [Code.Unauthenticated, Code.PermissionDenied, Code.InvalidArgument, Code.Unimplemented];

/** A call, or the id of one that has been withdrawn. */
type Outgoing = RelayedCall | string;

async function* messagesOf(
  outgoing: Batches<Outgoing>,
): AsyncIterable<MessageInitShape<typeof RelayCallsSchema>> {
  // The request's headers leave with its first message.
  yield {};
  for await (const items of outgoing) {
    yield {
      calls: items.filter((item) => typeof item !== "string"),
      cancelled: items.filter((item) => typeof item === "string"),
    };
  }
}

/** A relay's one stream to the writer. The stream is open while there are calls, and each is sent again after a break. */
export class Link implements Upstream {
  readonly #client: Client<typeof RelayService>;
  readonly #pending = new Map<string, { call: RelayedCall; settle(reply: Reply): void }>();
  #stream: { outgoing: Batches<Outgoing>; controller: AbortController } | undefined;
  #dialling = false;
  #outage = false;
  #closed = false;

  constructor(
    transport: Transport,
    private readonly logger: Logger,
  ) {
    this.#client = createClient(RelayService, transport);
  }

  send(call: RelayedCall, settle: (reply: Reply) => void): () => void {
    this.#pending.set(call.id, { call, settle });
    this.#stream?.outgoing.add(call);
    if (!this.#dialling) void this.#dial();
    return () => {
      if (this.#pending.delete(call.id)) this.#stream?.outgoing.add(call.id);
    };
  }

  close(): void {
    this.#closed = true;
    this.#stream?.controller.abort();
  }

  async #dial(): Promise<void> {
    this.#dialling = true;
    for (let pauseMs = FIRST_PAUSE_MS; this.#pending.size > 0 && !this.#closed; ) {
      const startMs = performance.now();
      const error = await this.#carry().then(
        () => new ConnectError("the server ended the stream", Code.Unavailable),
        ConnectError.from,
      );
      if (this.#closed) break;
      this.#broke(error);
      const wasSteady = performance.now() - startMs > LONGEST_PAUSE_MS;
      pauseMs = wasSteady ? FIRST_PAUSE_MS : Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
      await sleep(pauseMs * (0.5 + Math.random() / 2), undefined, { ref: false });
    }
    this.#dialling = false;
  }

  async #carry(): Promise<void> {
    const outgoing = new Batches<Outgoing>((item) => (typeof item === "string" ? 0 : item.request.length));
    const controller = new AbortController();
    for (const { call } of this.#pending.values()) outgoing.add(call);
    this.#stream = { outgoing, controller };
    try {
      for await (const { replies } of this.#client.carry(messagesOf(outgoing), controller)) {
        if (this.#outage) this.logger.info({ calls: this.#pending.size }, "the relay has a server again");
        this.#outage = false;
        for (const reply of replies) this.#settle(reply.id, reply);
      }
    } finally {
      this.#stream = undefined;
      outgoing.close();
      controller.abort();
    }
  }

  #broke({ code, rawMessage: reason }: ConnectError): void {
    if (LASTING.includes(code)) {
      this.logger.error({ reason }, "the server refuses the relay");
      for (const id of this.#pending.keys())
        this.#settle(id, failure(code, `Muster refuses the relay: ${reason}`));
    } else if (!this.#outage && this.#pending.size > 0) {
      this.#outage = true;
      this.logger.warn(
        { reason, calls: this.#pending.size },
        "the relay holds its calls until a server answers",
      );
    }
  }

  #settle(id: string, reply: Reply): void {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    pending?.settle(reply);
  }
}
