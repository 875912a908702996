import type { Broker, Cluster, Message } from "kafkajs";
import { LogUnavailable } from "../log.js";
import { FETCH_BYTES, type StoredRecord } from "../store.js";
import { rootCause } from "./link.js";
import { REQUEST_TIMEOUT_MS, type Session } from "./session.js";

const ALL_REPLICAS = -1;
const READ_UNCOMMITTED = 0;
const TIMESTAMPS = { earliest: -2, latest: -1 };

type Answer<T> = { readonly partitions: readonly T[] };

/** What kafkajs's types leave out of its broker object. */
interface Leader extends Broker {
  listOffsets(request: object): Promise<{ responses: Answer<{ offset: string }>[] }>;
}

export interface KeyedRecord extends StoredRecord {
  readonly key: string;
}

const bufferOf = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

function only<T>(answers: readonly Answer<T>[]): T {
  const answer = answers[0]?.partitions[0];
  if (answer === undefined) throw new Error("the broker's answer leaves out the partition");
  return answer;
}

/** Kafka 4 refuses a record from more than an hour ahead. To try again would only keep another server from writing. */
function explainWrongClock(cause: unknown): never {
  if (rootCause(cause).type !== "INVALID_TIMESTAMP") throw cause;
  throw new LogUnavailable("Kafka refuses this machine's time, which is too far from the broker's", {
    cause,
  });
}

/** The topic's one partition, at the broker that led it when this object was made. */
export class Partition {
  #fetching: Promise<unknown> = Promise.resolve();
  /** The session's `drops` at the last check. */
  #checkedAt: number | undefined;
  #hasCaughtUp = false;

  private constructor(
    private readonly session: Session,
    private readonly topic: string,
    private readonly leader: Leader,
    private readonly leaderId: number,
    private readonly followerIds: readonly number[],
  ) {}

  static async find(session: Session, topic: string): Promise<Partition> {
    const { cluster } = session;
    await cluster.connect();
    await cluster.addTargetTopic(topic);
    const [found] = cluster.findTopicPartitionMetadata(topic);
    if (!found || found.leader < 0) throw new Error(`topic ${topic} has no leader`);
    const leader = (await cluster.findBroker({ nodeId: String(found.leader) })) as Leader;
    const followerIds = found.replicas.filter((id) => id !== found.leader);
    return new Partition(session, topic, leader, found.leader, followerIds);
  }

  /** Calls `check` unless it has passed since a connection last ended. */
  async checkIfReconnected(check: () => Promise<void>): Promise<void> {
    const { drops } = this.session;
    if (this.#checkedAt === drops) return;
    await check();
    this.#checkedAt = drops;
  }

  produce(records: readonly Uint8Array[]): Promise<number> {
    return this.#produce(records.map((bytes) => ({ value: bufferOf(bytes) })));
  }

  /** In a compacted topic, null deletes the key. */
  produceKeyed(key: string, bytes: Uint8Array | null): Promise<number> {
    return this.#produce([{ key, value: bytes && bufferOf(bytes) }]);
  }

  /** Not idempotent: kafkajs reuses a failed send's sequence number, and a broker would drop the next batch. */
  async #produce(messages: Message[]): Promise<number> {
    const { topics }: { topics: Answer<{ baseOffset: string }>[] } = await this.leader
      .produce({
        acks: ALL_REPLICAS,
        timeout: REQUEST_TIMEOUT_MS,
        topicData: [{ topic: this.topic, partitions: [{ partition: 0, messages }] }],
      })
      .catch(explainWrongClock);
    return Number(only(topics).baseOffset);
  }

  /**
   * A new leader refuses this until it has caught up, whereas a fetch would report an old end. It reads its end before
   * it checks that, so its first answer may still be old, and is not used.
   */
  async offset(which: keyof typeof TIMESTAMPS): Promise<number> {
    if (!this.#hasCaughtUp) await this.#listOffset("latest");
    this.#hasCaughtUp = true;
    return this.#listOffset(which);
  }

  async #listOffset(which: keyof typeof TIMESTAMPS): Promise<number> {
    const { responses } = await this.leader.listOffsets({
      isolationLevel: READ_UNCOMMITTED,
      topics: [{ topic: this.topic, partitions: [{ partition: 0, timestamp: TIMESTAMPS[which] }] }],
    });
    return Number(only(responses).offset);
  }

  /**
   * A leader that was frozen or cut off goes on answering reads after it is replaced. Its successor needs
   * `inSync` replicas to acknowledge a write, so asking enough of the others must reach one that knows.
   */
  confirmLeader(inSync: number): Promise<void> {
    let needed = this.followerIds.length + 1 - inSync;
    let spare = this.followerIds.length - needed;
    return new Promise((resolve, reject) => {
      if (needed <= 0) return resolve();
      for (const id of this.followerIds) {
        this.#leaderKnownTo(id).then(
          (leaderId) => {
            if (leaderId !== this.leaderId) reject(new Error("the partition's leader has changed"));
            else if (--needed === 0) resolve();
          },
          (error) => --spare < 0 && reject(error),
        );
      }
    });
  }

  /** One at a time, because kafkajs opens its fetch connection twice if two fetches find it closed. */
  fetch(offset: number, maxWaitTime: number, maxBytes = FETCH_BYTES): Promise<KeyedRecord[]> {
    const records = this.#fetching.then(() => this.#fetch(offset, maxWaitTime, maxBytes));
    this.#fetching = records.catch(() => {});
    return records;
  }

  async #fetch(from: number, maxWaitTime: number, maxBytes: number): Promise<KeyedRecord[]> {
    type Fetched = Answer<{ messages: { offset: string; key: Buffer | null; value: Buffer | null }[] }>;
    const { responses }: { responses: Fetched[] } = await this.leader.fetch({
      isolationLevel: READ_UNCOMMITTED,
      maxWaitTime,
      topics: [
        {
          topic: this.topic,
          partitions: [{ partition: 0, fetchOffset: String(from), maxBytes }],
        },
      ],
    });
    return only(responses)
      .messages.map(({ offset, key, value }) => ({
        offset: Number(offset),
        key: key?.toString() ?? "",
        bytes: value ?? new Uint8Array(),
      }))
      .filter(({ offset }) => offset >= from);
  }

  async #leaderKnownTo(id: number): Promise<number | undefined> {
    // The cluster's own `findBroker` refreshes its metadata on each failure, and a follower may be down for long.
    const pool: Pick<Cluster, "findBroker"> = Reflect.get(this.session.cluster, "brokerPool");
    const broker = await pool.findBroker({ nodeId: String(id) });
    return (await broker.metadata([this.topic])).topicMetadata[0]?.partitionMetadata[0]?.leader;
  }
}
