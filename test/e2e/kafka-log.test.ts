import { Kafka, logLevel } from "kafkajs";
import { describe, expect, onTestFinished, test } from "vitest";
import { openKafkaStore } from "../../infra/log/kafka/store.js";
import { openLog } from "../../infra/log/open.js";
import { testLogContract } from "../../infra/log/testing/contract.js";
import {
  closeAfterTest,
  put,
  putEach,
  readAll,
  temporaryDirectory,
  textsOf,
} from "../../infra/log/testing/helpers.js";
import { freshKafkaLog, freshTopic, kafkaAvailable } from "../support/kafka.js";

async function adminOf({ brokers }) {
  const admin = new Kafka({ brokers, logLevel: logLevel.NOTHING, connectionTimeout: 30_000 }).admin();
  await admin.connect();
  onTestFinished(() => admin.disconnect());
  return admin;
}

describe.skipIf(!kafkaAvailable)("the log on Kafka", () => {
  testLogContract(async () => {
    const kafka = await freshKafkaLog();
    return () => openKafkaStore(kafka);
  });

  test("a directory remembers its topic, finds it when reading, and refuses any other log", async () => {
    const [dir, kafka] = [temporaryDirectory(), await freshKafkaLog()];
    await putEach(closeAfterTest(await openLog({ dir, kafka })), "a");

    const reader = closeAfterTest(await openLog({ dir, readOnly: true }));
    const commits = await readAll(reader);
    expect(textsOf(commits)).toEqual([["a"]]);
    await expect(put(reader, commits[0].end, "b")).rejects.toThrow("reading only");
    await expect(openLog({ dir })).rejects.toThrow(`--topic ${kafka.topic}`);
    await expect(openLog({ dir, kafka: { ...kafka, topic: freshTopic() } })).rejects.toThrow("belongs to");
  });

  test("a topic with Kafka's default settings is refused, with all that must change", async () => {
    const kafka = await freshKafkaLog();
    const topics = [{ topic: kafka.topic, numPartitions: 2 }];
    await (await adminOf(kafka)).createTopics({ topics, waitForLeaders: false });
    await expect(openLog({ dir: temporaryDirectory(), kafka })).rejects.toThrow(
      /2 partitions and needs exactly 1; retention.ms is \d+ and must be -1/,
    );
  });

  test("records that Kafka has deleted stop a reader", async () => {
    const kafka = await freshKafkaLog();
    const log = closeAfterTest(await openLog({ dir: temporaryDirectory(), kafka }));
    await putEach(log, "a", "b", "c");
    const admin = await adminOf(kafka);
    await admin.fetchTopicOffsets(kafka.topic);
    await admin.deleteTopicRecords({
      topic: kafka.topic,
      partitions: [{ partition: 0, offset: "2" }],
    });
    await expect(readAll(log)).rejects.toThrow("offsets 0 to 1 were deleted");
  });
});
