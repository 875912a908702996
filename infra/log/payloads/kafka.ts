import { ignore } from "../../support/async.js";
import { Link } from "../kafka/link.js";
import type { TopicOptions } from "../kafka/options.js";
import { type KeyedRecord, Partition } from "../kafka/partition.js";
import { faultsOf, hasTopic, prepareTopic } from "../kafka/topic.js";
import { LogMisconfigured } from "../log.js";
import type { ChunkStore } from "./chunks.js";

const COMPACTED = { "cleanup.policy": "compact" };
const FETCH_WAIT_MS = 500;
const LONGEST_SCRUB_MS = 3_600_000;
/** A tombstone for a key that no chunk has. */
const TICK = "tick";

/** A compacted topic. Only each chunk's offset is kept in memory, so the topic is read through once. */
export class KafkaChunks implements ChunkStore {
  readonly #link: Link<Partition>;
  readonly #index = new Map<string, { readonly offset: number; readonly size: number }>();
  #next = 0;
  #exists = false;
  #checked = false;
  #reading: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly options: TopicOptions,
    private readonly scrubMs = LONGEST_SCRUB_MS,
  ) {
    this.#link = new Link(options, (session) => Partition.find(session, options.topic));
  }

  async put(key: string, bytes: Uint8Array): Promise<void> {
    if (!this.#checked) {
      const lagMs = String(Math.min(this.scrubMs, LONGEST_SCRUB_MS));
      const settings = { ...COMPACTED, "segment.ms": lagMs, "max.compaction.lag.ms": lagMs };
      const faults = faultsOf(await prepareTopic(this.options, true, settings), COMPACTED);
      if (faults.length > 0)
        throw new LogMisconfigured(
          `Kafka topic ${this.options.topic} cannot keep payloads safe: ${faults.join("; ")}`,
        );
      [this.#checked, this.#exists] = [true, true];
    }
    await this.#write(key, bytes);
  }

  async get(key: string): Promise<Uint8Array | undefined> {
    for (;;) {
      await this.#catchUp();
      const offset = this.#index.get(key)?.offset;
      if (offset === undefined) return undefined;
      // A broker sends the first batch whole, however few bytes are asked for.
      const [record] = await this.#fetch(offset, 1);
      if (record?.key === key) return record.bytes;
      // Compaction has dropped the record, so a later one has replaced or deleted it.
      if (this.#index.get(key)?.offset === offset) this.#index.delete(key);
    }
  }

  async list(prefix = ""): Promise<Map<string, number>> {
    await this.#catchUp();
    const keys = [...this.#index.keys()].filter((key) => key.startsWith(prefix)).sort();
    return new Map(keys.map((key) => [key, this.#index.get(key)?.size ?? 0]));
  }

  delete(key: string): Promise<void> {
    return this.#write(key, null);
  }

  /** Kafka compacts only closed segments, and closes one only when a later record arrives. */
  async scrub(): Promise<void> {
    if (this.#exists) await this.delete(TICK);
  }

  async close(): Promise<void> {
    this.#link.close();
  }

  async #write(key: string, bytes: Uint8Array | null): Promise<void> {
    const offset = await this.#link.run((partition) => partition.produceKeyed(key, bytes));
    if (offset === this.#next) this.#note(key, offset, bytes?.length ?? 0);
  }

  #note(key: string, offset: number, size: number): void {
    if (offset < this.#next) return;
    this.#next = offset + 1;
    if (size > 0) this.#index.set(key, { offset, size });
    else this.#index.delete(key);
  }

  #fetch(offset: number, maxBytes?: number): Promise<KeyedRecord[]> {
    return this.#link.run(async (partition) => {
      const records = await partition.fetch(offset, FETCH_WAIT_MS, maxBytes);
      if (records.length === 0) throw new Error(`offset ${offset} is not served yet`);
      return records;
    });
  }

  #catchUp(): Promise<void> {
    const read = this.#reading.then(async () => {
      this.#exists ||= await hasTopic(this.options);
      const end = this.#exists ? await this.#link.run((partition) => partition.offset("latest")) : 0;
      while (this.#next < end)
        for (const { key, offset, bytes } of await this.#fetch(this.#next))
          this.#note(key, offset, bytes.length);
    });
    this.#reading = read.catch(ignore);
    return read;
  }
}
