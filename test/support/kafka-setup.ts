import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { BROKER_SOURCE } from "./kafka.js";
import { startKafkaCluster } from "./kafka-cluster.js";
import { canRunKafkaJars } from "./kafka-jars.js";

const NAMED_IMAGE = process.env.MUSTER_TEST_KAFKA_IMAGE;
const IMAGE = NAMED_IMAGE || "confluentinc/cp-kafka:8.0.0";
const NO_KAFKA =
  "There is no Kafka to test with. Set MUSTER_TEST_KAFKA=HOST:PORT, start a container engine, " +
  "or install Java 17 and Maven.";

const containerEngineAnswers = () =>
  spawnSync("docker", ["info"], { stdio: "ignore", timeout: 30_000 }).status === 0;

async function startContainer() {
  const { KafkaContainer } = await import("@testcontainers/kafka");
  const container = await new KafkaContainer(IMAGE).start();
  return {
    brokers: `${container.getHost()}:${container.getMappedPort(9093)}`,
    close: () => container.stop(),
  };
}

/** vitest's global setup. The broker starts when a test first asks, so a run without Kafka tests pays nothing. */
export default async function setup() {
  if (process.env.MUSTER_TEST_KAFKA || process.env[BROKER_SOURCE]) return;
  const start =
    NAMED_IMAGE || containerEngineAnswers() ? startContainer : canRunKafkaJars() && startKafkaCluster;
  if (!start) {
    if (process.env.CI) throw new Error(NO_KAFKA);
    const warn = () =>
      console.warn(`\n${"!".repeat(80)}\nKAFKA TESTS SKIPPED. ${NO_KAFKA}\n${"!".repeat(80)}\n`);
    warn();
    return warn;
  }

  let started: ReturnType<typeof start> | undefined;
  const server = createServer((_request, response) => {
    started ??= start();
    response.flushHeaders();
    started.then(
      ({ brokers }) => response.end(JSON.stringify({ brokers })),
      (error) => response.end(JSON.stringify({ error: String(error) })),
    );
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  process.env[BROKER_SOURCE] = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return async () => {
    server.close();
    server.closeAllConnections();
    await (await started?.catch(() => undefined))?.close();
  };
}
