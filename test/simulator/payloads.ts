import { payloadKey } from "../../domain/jobs/payloads.js";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import { PayloadKind } from "../../gen/muster/v1/spec_pb.js";
import { newPayload } from "../../infra/client/payloads.js";
import type { ChunkStore } from "../../infra/log/payloads/chunks.js";
import { Payloads } from "../../infra/log/payloads/payloads.js";
import { expectThat } from "./expect.js";

const CHUNK_BYTES = 8;

/** So few that they are used again around the time when they are deleted. */
export const PAYLOADS = [
  newPayload(PayloadKind.SCRIPT, Buffer.from("echo hi")),
  newPayload(PayloadKind.DIRECTORY, Buffer.from("in three chunks, this")),
];

/** The payload store at the broker. At every moment, each unfinished job must be able to read its payloads whole. */
export class PayloadShelf {
  readonly counts = { "jobs with payloads": 0, "chunks deleted": 0 };
  readonly #chunks = new Map<string, Uint8Array>();
  /** Each unfinished job's owner and payload. */
  readonly #needs = new Map<string, { owner: string; id: string }>();
  readonly #direct = this.reachedBy(async (serve) => serve());

  constructor(private readonly fail: (error: unknown) => void) {}

  get isEmpty(): boolean {
    return this.#chunks.size === 0;
  }

  reachedBy(ask: <Answer>(serve: () => Answer, deletes?: boolean) => Promise<Answer>): Payloads {
    const chunks = this.#chunks;
    const change = (how: () => unknown, deletes = false): Promise<void> =>
      ask(() => {
        how();
        this.#check();
      }, deletes);
    const keysFrom = (prefix: string) => [...chunks.keys()].filter((key) => key.startsWith(prefix)).sort();
    const store: ChunkStore = {
      put: (key, bytes) => change(() => chunks.set(key, bytes)),
      delete: (key) => change(() => chunks.delete(key) && this.counts["chunks deleted"]++, true),
      get: (key) => ask(() => chunks.get(key)),
      list: (prefix = "") => ask(() => new Map(keysFrom(prefix).map((key) => [key, chunks.get(key).length]))),
      scrub: async () => {},
      close: async () => {},
    };
    return new Payloads(store, CHUNK_BYTES);
  }

  /** The log has just taken the event. */
  take({ area }: Event): void {
    if (area.case !== "jobs") return;
    const { jobId, kind } = area.value;
    if (kind.case === "jobEnded") this.#needs.delete(jobId);
    if (kind.case !== "jobSubmitted" || !kind.value.spec.payloads.length) return;
    this.#needs.set(jobId, { owner: kind.value.owner, id: kind.value.spec.payloads[0].id });
    this.counts["jobs with payloads"]++;
    this.#check();
  }

  #check(): void {
    for (const [jobId, { owner, id }] of this.#needs) {
      const read = async (): Promise<void> => {
        const parts = [];
        for await (const part of this.#direct.read(payloadKey(owner, id))) parts.push(part);
        const { bytes } = PAYLOADS.find(({ ref }) => ref.id === id);
        expectThat(Buffer.concat(parts).equals(bytes), "it is damaged");
      };
      read().catch(({ message }) => this.fail(new Error(`job ${jobId} needs a payload, and ${message}`)));
    }
  }
}
