import kafkajs, { type Admin } from "kafkajs";
import { LogMisconfigured, MAX_BATCH_BYTES } from "../log.js";
import { Link, rootCause } from "./link.js";
import type { TopicOptions } from "./options.js";

const REPLICAS = 3;
const MESSAGE_BYTES = MAX_BATCH_BYTES + 1_000;
const KEEP_EVERYTHING = {
  "cleanup.policy": "delete",
  "retention.ms": "-1",
  "retention.bytes": "-1",
};
const CLEAN_ELECTIONS = "unclean.leader.election.enable";

type Settings = Readonly<Record<string, string>>;

export interface TopicFacts {
  readonly partitions: number;
  readonly replicas: number;
  readonly settings: Settings;
}

/** Redpanda replicates by Raft, so it has none of Kafka's settings for elections and in-sync replicas. */
function isRedpanda({ settings }: TopicFacts): boolean {
  return Object.keys(settings).some((name) => name.startsWith("redpanda."));
}

/** How many replicas have a write before it is acknowledged, at least. */
export function acknowledgersOf(facts: TopicFacts): number {
  return isRedpanda(facts)
    ? Math.floor(facts.replicas / 2) + 1
    : Number(facts.settings["min.insync.replicas"]);
}

/** What must change before the topic can be trusted with acknowledged writes. */
export function faultsOf(facts: TopicFacts, policy: Settings = KEEP_EVERYTHING): string[] {
  const { partitions, replicas, settings } = facts;
  const faults = partitions === 1 ? [] : [`it has ${partitions} partitions and needs exactly 1`];
  const need = (name: string, wanted: string, met: boolean): void => {
    if (!met) faults.push(`${name} is ${settings[name] ?? "not reported"} and must be ${wanted}`);
  };
  for (const [name, value] of Object.entries(policy)) need(name, value, settings[name] === value);
  if (isRedpanda(facts)) need("write.caching", "false", settings["write.caching"] !== "true");
  else {
    need(CLEAN_ELECTIONS, "false", settings[CLEAN_ELECTIONS] === "false");
    const inSync = acknowledgersOf(facts);
    if (replicas >= REPLICAS) need("min.insync.replicas", "at least 2", inSync >= 2);
    // Kafka answers before it syncs to disk, and counts on a second copy instead.
    else if (inSync < 2) need("flush.messages", "1", settings["flush.messages"] === "1");
    need("min.insync.replicas", `at most ${replicas}, the number of replicas`, inSync <= replicas);
  }
  need(
    "max.message.bytes",
    `at least ${MESSAGE_BYTES}`,
    Number(settings["max.message.bytes"]) >= MESSAGE_BYTES,
  );
  const readable = ["producer", "uncompressed", "gzip"];
  need(
    "compression.type",
    readable.join(" or "),
    readable.includes(settings["compression.type"] ?? "producer"),
  );
  return faults;
}

/** Describes the topic, after creating it if that is allowed and needed. */
export async function prepareTopic(
  options: TopicOptions,
  create: boolean,
  policy: Settings = KEEP_EVERYTHING,
): Promise<TopicFacts> {
  const { topic, brokers } = options;
  if (!/^[\w.-]{1,249}$/.test(topic)) {
    throw new LogMisconfigured(
      `A Kafka topic is named with letters, digits, ".", "_" and "-", not "${topic}"`,
    );
  }
  const link = new Link(options, (session) => session.admin());
  try {
    return await link.run(async (admin) => {
      if (!(await admin.listTopics()).includes(topic)) {
        if (!create) throw new LogMisconfigured(`Kafka at ${brokers.join(",")} has no topic ${topic}`);
        await createTopic(admin, options, policy);
      }
      return await describe(admin, topic);
    });
  } finally {
    link.close();
  }
}

export function hasTopic(options: TopicOptions): Promise<boolean> {
  const link = new Link(options, (session) => session.admin());
  return link
    .run(async (admin) => (await admin.listTopics()).includes(options.topic))
    .finally(() => link.close());
}

async function createTopic(admin: Admin, { topic, brokers }: TopicOptions, policy: Settings): Promise<void> {
  // Brokers that are still starting are not listed yet, and must not leave the log with one copy.
  const known = Math.max((await admin.describeCluster()).brokers.length, new Set(brokers).size);
  const replicationFactor = Math.min(known, REPLICAS);
  const settings = {
    ...policy,
    [CLEAN_ELECTIONS]: "false",
    "max.message.bytes": "1048588",
    "compression.type": "producer",
    "min.insync.replicas": String(Math.min(replicationFactor, 2)),
    ...(replicationFactor === 1 && { "flush.messages": "1" }),
  };
  const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value }));
  try {
    await admin.createTopics({
      waitForLeaders: false,
      topics: [{ topic, numPartitions: 1, replicationFactor, configEntries }],
    });
  } catch (error) {
    if (rootCause(error).type !== "TOPIC_ALREADY_EXISTS") throw error;
  }
}

async function describe(admin: Admin, topic: string): Promise<TopicFacts> {
  const { resources } = await admin.describeConfigs({
    includeSynonyms: false,
    resources: [{ type: kafkajs.ConfigResourceTypes.TOPIC, name: topic }],
  });
  const entries = resources[0]?.configEntries ?? [];
  const partitions = (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0]?.partitions ?? [];
  return {
    partitions: partitions.length,
    replicas: partitions[0]?.replicas.length ?? 0,
    settings: Object.fromEntries(entries.map((entry) => [entry.configName, entry.configValue])),
  };
}
