import { type ChildProcess, execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { kafkaClassPath } from "./kafka-jars.js";
import { freePort } from "./process.js";

// Test brokers are short-lived and share the machine, so they start quickly rather than run quickly.
const JAVA = [
  "-Xmx512m",
  "-XX:+UseSerialGC",
  "-XX:TieredStopAtLevel=1",
  "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
  "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
];

/** One Apache Kafka process, which keeps its ports and data across restarts. */
export class KafkaBroker {
  #process: ChildProcess | undefined;
  readonly #abandon = () => this.signal("SIGKILL");

  constructor(
    readonly id: number,
    /** For clients, and for the other controllers. */
    readonly ports: readonly [number, number],
    /** The directory of its data. */
    readonly disk: string,
    private readonly java: string[],
    private readonly properties: string,
    private readonly gid?: number,
  ) {}

  get address() {
    return `127.0.0.1:${this.ports[0]}`;
  }

  async format(clusterId: string, flags: string[]) {
    const tool = ["kafka.tools.StorageTool", "format", "-t", clusterId, "-c", this.properties];
    await promisify(execFile)("java", [...this.java, ...tool, ...flags]);
  }

  start() {
    const child = spawn("java", [...this.java, "kafka.Kafka", this.properties], {
      stdio: ["ignore", "ignore", "pipe"],
      gid: this.gid,
    });
    this.#process = child;
    process.once("exit", this.#abandon);
    let output = "";
    return new Promise<void>((resolve, reject) => {
      child.stderr.on("data", (data) => {
        output = (output + data).slice(-8_000);
        if (output.includes("Kafka Server started")) resolve();
      });
      child.once("close", () => reject(new Error(`Kafka broker ${this.id} exited:\n${output}`)));
    });
  }

  signal(signal: NodeJS.Signals) {
    this.#process?.kill(signal);
  }

  async kill() {
    process.off("exit", this.#abandon);
    const child = this.#process;
    if (child?.kill("SIGKILL")) await once(child, "exit");
  }
}

function propertiesOf({ id, port, controllerPort, voters, dir, protocol }) {
  return {
    "process.roles": "broker,controller",
    "node.id": id,
    "log.dirs": join(dir, `data-${id}`),
    listeners: `CLIENT://127.0.0.1:${port},CONTROLLER://127.0.0.1:${controllerPort}`,
    "advertised.listeners": `CLIENT://127.0.0.1:${port}`,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "CLIENT",
    "listener.security.protocol.map": `CONTROLLER:PLAINTEXT,CLIENT:${protocol}`,
    "controller.quorum.voters": voters.join(","),
    "offsets.topic.replication.factor": voters.length,
    "offsets.topic.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1_000,
    "log.cleaner.dedupe.buffer.size": 2 ** 21,
    "log.index.size.max.bytes": 2 ** 18,
  };
}

/** Brokers of a test's own, which it may kill and freeze. Most tests share those of `kafkaBrokers`. */
export async function startKafkaCluster({
  size = 1,
  protocol = "PLAINTEXT",
  settings = {},
  formatFlags = [],
  /** Each runs in a group numbered as its port, by which a firewall knows its sockets. It needs root. */
  ownGroups = false,
} = {}) {
  const java = [...JAVA, "-cp", await kafkaClassPath()];
  const dir = mkdtempSync(join(tmpdir(), "muster-kafka-"));
  const unique = new Set<number>();
  while (unique.size < 2 * size) unique.add(await freePort());
  const ports = [...unique];
  const voters = ports.slice(size).map((port, index) => `${index + 1}@127.0.0.1:${port}`);
  const nodes = ports.slice(0, size).map((port, index) => {
    const id = index + 1;
    const all = {
      ...propertiesOf({ id, port, controllerPort: ports[size + index], voters, dir, protocol }),
      ...settings,
    };
    const path = join(dir, `${id}.properties`);
    writeFileSync(
      path,
      Object.entries(all)
        .map(([name, value]) => `${name}=${value}\n`)
        .join(""),
    );
    return new KafkaBroker(
      id,
      [port, ports[size + index]],
      all["log.dirs"],
      java,
      path,
      ownGroups ? port : undefined,
    );
  });
  const close = async () => {
    await Promise.all(nodes.map((node) => node.kill()));
    rmSync(dir, { recursive: true, force: true });
  };
  try {
    // An id that starts with "-" would be taken for a flag.
    const clusterId = `m${randomBytes(16).toString("base64url").slice(1)}`;
    await Promise.all(nodes.map((node) => node.format(clusterId, formatFlags)));
    await Promise.all(nodes.map((node) => node.start()));
  } catch (error) {
    await close();
    throw error;
  }
  return { brokers: nodes.map((node) => node.address).join(","), nodes, close };
}
