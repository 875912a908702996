import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { BROKER_SOURCE } from "../support/kafka.js";
import { canRunKafkaJars, kafkaClassPath } from "../support/kafka-jars.js";
import { eventually, ROOT, Sandbox } from "../support/muster.js";
import { busyboxRoot, copyPrograms, importImage, podmanAvailable, podmanIn } from "../support/podman.js";

// testcontainers reads the tag as Confluent's version, and from 8 on asks for KRaft.
const IMAGE = "localhost/muster-test-kafka:8.0.0";

// As in Confluent's image, KAFKA_NODE_ID becomes the setting node.id.
const START = `#!/bin/sh
env | awk -F= '/^KAFKA_/ { name = tolower(substr($1, 7)); gsub("_", ".", name); print name substr($0, length($1) + 1) }' >/tmp/kafka.properties
echo group.min.session.timeout.ms=1000 >>/tmp/kafka.properties
java="$(cat /java) -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
$java -cp '/kafka/*' kafka.tools.StorageTool format -t "$CLUSTER_ID" -c /tmp/kafka.properties
exec $java -cp '/kafka/*' kafka.Kafka /tmp/kafka.properties
`;

async function buildKafkaImage(box, env) {
  const root = box.path("image");
  const java = realpathSync(execFileSync("which", ["java"], { encoding: "utf8" }).trim());
  const home = dirname(dirname(java));
  busyboxRoot(root);
  copyPrograms(root, "/bin/bash", java, join(home, "lib/server/libjvm.so"), join(home, "lib/libzip.so"));
  // A JDK's links to its sources and manuals may lead nowhere.
  for (const part of ["lib", "conf"])
    cpSync(join(home, part), join(root, home, part), {
      recursive: true,
      dereference: true,
      filter: existsSync,
    });
  cpSync(dirname(await kafkaClassPath()), join(root, "kafka"), { recursive: true, dereference: true });
  box.write("image/java", java);
  box.write("image/etc/confluent/docker/run", START);
  chmodSync(join(root, "etc/confluent/docker/run"), 0o755);
  importImage(env, root, IMAGE);
}

test.skipIf(!podmanAvailable || !canRunKafkaJars())(
  "the log's contract holds on a Kafka that testcontainers starts",
  async () => {
    const box = new Sandbox();
    const podman = podmanIn(box);
    onTestFinished(async () => {
      await box.spawnProgram("podman", ["rm", "--all", "--force", "--time=0"], { env: podman }).exited;
      await box.close();
    });
    await buildKafkaImage(box, podman);

    // The engine's bridge and firewall rules stay in a network namespace of its own.
    const socket = box.path("podman.sock");
    const serve = 'ip link set lo up && exec podman system service --time=0 "unix://$0"';
    const engine = box.spawnProgram("unshare", ["--net", "sh", "-c", serve, socket], { env: podman });
    await eventually(() => existsSync(socket));

    const report = box.path("report.json");
    const vitest = [
      join(ROOT, "node_modules/.bin/vitest"),
      "run",
      "--project=e2e",
      "test/e2e/kafka-log.test.ts",
    ];
    const { code, stdout, stderr } = await box.spawnProgram(
      "nsenter",
      [`--net=/proc/${engine.pid}/ns/net`, ...vitest, "--reporter=json", `--outputFile=${report}`],
      {
        cwd: ROOT,
        env: {
          DOCKER_HOST: `unix://${socket}`,
          // Its clean-up container would come from a registry.
          TESTCONTAINERS_RYUK_DISABLED: "true",
          TESTCONTAINERS_HOST_OVERRIDE: "127.0.0.1",
          MUSTER_TEST_KAFKA_IMAGE: IMAGE,
          MUSTER_TEST_KAFKA: "",
          [BROKER_SOURCE]: "",
        },
      },
    ).exited;
    const text = readFileSync(report, "utf8");
    expect(code, stdout + stderr + text).toBe(0);
    const { numPassedTests, numTotalTests } = JSON.parse(text);
    expect(numPassedTests).toBe(numTotalTests);
    expect(numPassedTests).toBeGreaterThan(10);
  },
);
