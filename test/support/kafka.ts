import { randomUUID } from "node:crypto";

/** Set by kafka-setup.ts: a URL that starts the run's broker when first asked, and answers with its address. */
export const BROKER_SOURCE = "MUSTER_TEST_KAFKA_SOURCE";

/** For `describe.skipIf(!kafkaAvailable)`. The global setup has already warned, or failed under CI. */
export const kafkaAvailable = Boolean(process.env.MUSTER_TEST_KAFKA || process.env[BROKER_SOURCE]);

/** The brokers that all tests of a run share, as `--kafka` takes them. The first call may take minutes. */
export async function kafkaBrokers(): Promise<string> {
  if (process.env.MUSTER_TEST_KAFKA) return process.env.MUSTER_TEST_KAFKA;
  const source = process.env[BROKER_SOURCE];
  if (!source) throw new Error("No Kafka is available to this test");
  const response = await fetch(source);
  const { brokers, error } = await response.json();
  if (error) throw new Error(`Kafka did not start: ${error}`);
  return brokers;
}

export const freshTopic = () => `muster-test-${randomUUID()}`;

/** A new, empty log on the shared brokers, as `openLog` takes it. */
export async function freshKafkaLog() {
  return { brokers: (await kafkaBrokers()).split(","), topic: freshTopic() };
}
