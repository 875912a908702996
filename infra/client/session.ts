// Nothing here needs Node, so the console can use it too.
import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError } from "@connectrpc/connect";
import {
  type OpenSessionRequestSchema,
  type SessionEnd,
  type SessionOutput,
  SessionService,
  type WriteSessionRequestSchema,
  type WriteSessionResponse,
} from "../../gen/muster/v1/session_service_pb.js";

const WRITE_BYTES = 2 ** 18;
/** A quarter of what the node sends unconfirmed. */
const CONFIRM_EVERY_BYTES = 2n ** 18n;
/** A reader that is slow is still there. */
const KEEP_ALIVE_MS = 15_000;
const RETRY_MS = { first: 100, longest: 2_000 };
const FAREWELL_MS = 3_000;

/** A `Connection` is one. */
export interface SessionLink {
  client(service: typeof SessionService): Client<typeof SessionService>;
  mayRecover(error: unknown): boolean;
  notify(message: string): void;
}

export function newSessionId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}

/** A session inside a job. Every method waits out outages, and each byte passes once. Always `close` it. */
export class JobSession {
  readonly #closing = new AbortController();
  #keepAlive: ReturnType<typeof setInterval> | undefined;
  #name = "";
  #sent = 0n;
  #read = 0n;
  #writing: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly link: SessionLink,
    private readonly client: Client<typeof SessionService>,
  ) {}

  static async open(
    link: SessionLink,
    request: MessageInitShape<typeof OpenSessionRequestSchema>,
  ): Promise<JobSession> {
    const session = new JobSession(link, link.client(SessionService));
    const named = { ...request, id: request.id || newSessionId() };
    session.#name = (
      await session.#persist((signal) => session.client.openSession(named, { signal }))
    ).session;
    session.#keepAlive = setInterval(() => session.#confirm(), KEEP_ALIVE_MS);
    return session;
  }

  /** What the calls of `SessionService` take as `session`. */
  get name(): string {
    return this.#name;
  }

  /** Hands over the output in order, and gives how it ended. The job waits while `take` does. Call it once. */
  read(take: (output: SessionOutput) => void | Promise<void>): Promise<SessionEnd> {
    let confirmed = 0n;
    return this.#persist(async (signal, recovered) => {
      for await (const output of this.client.readSession(
        { session: this.#name, offset: this.#read },
        { signal },
      )) {
        recovered();
        if (output.end) return output.end;
        if (output.notice) this.link.notify(`muster: ${output.notice}`);
        else await take(output);
        this.#read += BigInt(output.data.length);
        if (this.#read < confirmed + CONFIRM_EVERY_BYTES) continue;
        confirmed = this.#read;
        this.#confirm();
      }
      throw new ConnectError("the session's output was cut short", Code.Unavailable);
    });
  }

  /** Resolves when the node has the data, with whether it takes more. Writes go in the order of their calls. */
  write(data: Uint8Array, eof = false): Promise<boolean> {
    const written = this.#writing.then(async () => {
      for (let rest = data; ; ) {
        const piece = rest.subarray(0, WRITE_BYTES);
        const { offset, inputClosed } = await this.#send({
          offset: this.#sent,
          data: piece,
          eof: eof && piece.length === rest.length,
        });
        rest = rest.subarray(Number(offset - this.#sent));
        this.#sent = offset;
        if (inputClosed || rest.length === 0) return !inputClosed;
      }
    });
    this.#writing = written.catch(() => {});
    return written;
  }

  async resize(size: { columns: number; rows: number }): Promise<void> {
    await this.#send({ resize: size });
  }

  /** Such as "SIGINT". */
  async signal(name: string): Promise<void> {
    await this.#send({ signal: name });
  }

  /** Ends the calls in progress, and hangs up. If no server hears of it, the session ends after its linger time. */
  async close(): Promise<void> {
    clearInterval(this.#keepAlive);
    this.#closing.abort();
    await this.client.closeSession({ session: this.#name }, { timeoutMs: FAREWELL_MS }).catch(() => {});
  }

  #confirm(): void {
    // Whatever is wrong, the reader hears of it too.
    this.#send({ readOffset: this.#read }).catch(() => {});
  }

  #send(request: MessageInitShape<typeof WriteSessionRequestSchema>): Promise<WriteSessionResponse> {
    return this.#persist((signal) =>
      this.client.writeSession({ ...request, session: this.#name }, { signal }),
    );
  }

  async #persist<T>(call: (signal: AbortSignal, recovered: () => void) => Promise<T>): Promise<T> {
    const { signal } = this.#closing;
    let pauseMs = RETRY_MS.first;
    const recovered = (): void => {
      pauseMs = RETRY_MS.first;
    };
    for (; ; pauseMs = Math.min(2 * pauseMs, RETRY_MS.longest)) {
      try {
        return await call(signal, recovered);
      } catch (error) {
        if (signal.aborted || !this.link.mayRecover(error)) throw error;
        this.link.notify(`Waiting for the server: ${ConnectError.from(error).rawMessage}`);
        await new Promise((resolve) => setTimeout(resolve, pauseMs));
      }
    }
  }
}
