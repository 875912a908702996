import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { START } from "../../infra/log/log.js";
import { openLog } from "../../infra/log/open.js";
import { closeAfterTest, put, readAll, temporaryDirectory } from "../../infra/log/testing/helpers.js";
import { freshKafkaLog, kafkaAvailable } from "../support/kafka.js";

test.for(["SQLite", "Kafka"])("an event of 300 MB comes back from %s", async (backEnd, { skip }) => {
  skip(backEnd === "Kafka" && !kafkaAvailable);
  const kafka = backEnd === "Kafka" ? await freshKafkaLog() : undefined;
  const log = closeAfterTest(await openLog({ dir: temporaryDirectory(), kafka }));
  const event = randomBytes(300_000_000);
  const end = await put(log, START, event);
  const commits = await readAll(log);
  expect(commits.map((commit) => [commit.end, commit.events.length])).toEqual([[end, 1]]);
  expect(event.equals(commits[0].events[0])).toBe(true);
});
