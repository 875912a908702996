import { LogDamaged, LogMisconfigured, MAX_BATCH_BYTES } from "../log.js";
import type { RecordStore, StoredRecord } from "../store.js";
import { Link, rootCause } from "./link.js";
import type { TopicOptions } from "./options.js";
import { Partition } from "./partition.js";
import { acknowledgersOf, faultsOf, prepareTopic } from "./topic.js";

const FETCH_WAIT_MS = 500;
/** A server that hears no broker is cut off. By now its session has ended, and another server writes. */
const SILENCE_MS = 6_000;
const BYTES_AROUND_RECORD = 32;

/** The topic's limit on size is for all the records of a request together. */
function* groupsThatFit(records: readonly Uint8Array[]): Generator<Uint8Array[]> {
  let [group, size]: [Uint8Array[], number] = [[], 0];
  for (const bytes of records) {
    if (group.length > 0 && size + bytes.length > MAX_BATCH_BYTES) {
      yield group;
      [group, size] = [[], 0];
    }
    group.push(bytes);
    size += bytes.length + BYTES_AROUND_RECORD;
  }
  if (group.length > 0) yield group;
}

export async function openKafkaStore(
  options: TopicOptions,
  { create = true, readOnly = false } = {},
): Promise<RecordStore> {
  const name = `Kafka topic ${options.topic}`;
  const facts = await prepareTopic(options, create);
  const faults = readOnly ? [] : faultsOf(facts);
  if (faults.length > 0) throw new LogMisconfigured(`${name} cannot keep the log safe: ${faults.join("; ")}`);
  const inSync = acknowledgersOf(facts);
  const link = new Link(options, (session) => Partition.find(session, options.topic), SILENCE_MS);
  /** What the last wait brought, for the fetch that follows it. */
  let awaited: StoredRecord[] = [];

  async function fetch(partition: Partition, offset: number): Promise<StoredRecord[]> {
    try {
      const records = await partition.fetch(offset, FETCH_WAIT_MS);
      if (records.length === 0) throw new Error(`offset ${offset} is not served yet`);
      return records;
    } catch (error) {
      if (rootCause(error).type !== "OFFSET_OUT_OF_RANGE") throw error;
      // An offset can also be past the end of a leader that has been replaced, which a retry cures.
      const earliest = await partition.offset("earliest");
      if (offset >= earliest) throw error;
      throw new LogDamaged(
        `The log in ${name} has lost data: offsets ${offset} to ${earliest - 1} were deleted`,
      );
    }
  }

  async function produce(records: readonly Uint8Array[], check?: () => Promise<void>): Promise<number> {
    if (readOnly) throw new Error(`The log in ${name} is open for reading only`);
    return await link.run(async (partition) => {
      if (check) await partition.checkIfReconnected(check);
      return partition.produce(records);
    });
  }

  return {
    name,
    send: (bytes, check) => produce([bytes], check),
    async sendAll(records) {
      for (const group of groupsThatFit(records)) await produce(group);
    },
    end: () =>
      link.run(async (partition) => {
        const [end] = await Promise.all([partition.offset("latest"), partition.confirmLeader(inSync)]);
        return end;
      }),
    async fetch(offset) {
      const page = awaited;
      awaited = [];
      return page[0]?.offset === offset ? page : link.run((partition) => fetch(partition, offset));
    },
    async wait(offset) {
      awaited = await link.run((partition) => partition.fetch(offset, FETCH_WAIT_MS));
    },
    close: async () => link.close(),
  };
}
