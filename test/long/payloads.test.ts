import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { Link } from "../../infra/log/kafka/link.js";
import { Partition } from "../../infra/log/kafka/partition.js";
import { kafkaBrokers } from "../support/kafka.js";
import { startMuster } from "../support/muster.js";

async function topicHas(brokers: string, topic: string, text: string): Promise<boolean> {
  const link = new Link({ brokers: brokers.split(",") }, (session) => Partition.find(session, topic));
  const read = async (partition: Partition) => {
    for (let [next, end] = [0, await partition.offset("latest")]; next < end; ) {
      const records = await partition.fetch(next, 100);
      if (records.some(({ bytes }) => Buffer.from(bytes).includes(text))) return true;
      next = records.at(-1).offset + 1;
    }
    return false;
  };
  return link.run(read).finally(() => link.close());
}

test("Kafka itself drops a secret that has been deleted, and a new server reads the compacted topic", async () => {
  const [kafka, secret] = [await kafkaBrokers(), randomUUID()];
  const muster = await startMuster({ kafka, args: ["--keep-payloads", "2s"] });
  onTestFinished(() => muster.close());
  const submit = (value) =>
    muster.ok(["run", "--detach", "--env", `KEY=${value}`, "--", "sh", "-c", "echo $KEY"]);
  const [ended, waiting] = [await submit(secret), await submit("needed")];
  const has = (topic) => topicHas(kafka, topic, secret);
  expect([await has(muster.topic), await has(`${muster.topic}.payloads`)]).toEqual([false, true]);
  await muster.ok(["cancel", ended]);
  await expect.poll(() => has(`${muster.topic}.payloads`), { timeout: 180_000, interval: 2000 }).toBe(false);

  await muster.restart();
  await muster.startAgent();
  await muster.untilEnded(waiting);
  expect(await muster.output(waiting)).toBe("needed\n");
}, 300_000);
