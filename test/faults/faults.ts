import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { tailLog } from "../../infra/client/tail.js";
import { Link } from "../../infra/log/kafka/link.js";
import { type KafkaBroker, startKafkaCluster } from "../support/kafka-cluster.js";
import { giveMachine, setClock, YEAR_MS } from "../support/machine.js";
import { eventually, type Muster } from "../support/muster.js";
import { type Replicas, startReplicas } from "../support/replicas.js";
import { violationsOf } from "./checker.js";
import { loadEveryDoor, logged, RAINBOW_SECRET } from "./doors.js";
import { cut } from "./firewall.js";
import type { History, Logged } from "./history.js";
import { Load } from "./load.js";

const PATIENCE_MS = 240_000;

export type Fault =
  | `${"kill" | "freeze" | "cut"} ${"writer" | "follower" | "leader"}`
  | `${"isolate" | "advance" | "rewind"} ${"writer" | "follower"}`;

export const FAULTS: readonly Fault[] = [
  "kill writer",
  "freeze leader",
  "kill follower",
  "freeze writer",
  "kill leader",
  "freeze follower",
  "cut writer",
  "advance writer",
  "cut leader",
  "rewind writer",
  "isolate writer",
  "cut follower",
  "advance follower",
  "isolate follower",
];

/** A server's sockets belong to a group of its own, by which the firewall knows them. */
const groupOf = ({ port }: Muster): number => port;

/** A load balancer must learn of a server that is cut off from Kafka well before its retries would end, at 20 s. */
async function untilNotReady({ url }: Muster): Promise<void> {
  const startMs = performance.now();
  await eventually(async () => (await fetch(`${url}/readyz`)).status === 503, 18_000);
  say(`   not ready after ${Math.round(performance.now() - startMs)} ms`);
}

const say = (line: string) => void process.stderr.write(`${line}\n`);

/** Brokers, servers and an agent, under load. */
class Trial {
  readonly load: Load;
  #strikes = 0;

  constructor(
    private readonly brokers: readonly KafkaBroker[],
    private readonly replicas: Replicas,
  ) {
    this.load = new Load(replicas);
  }

  /** The fault lasts until every door has been served in spite of it. */
  async strike(fault: Fault): Promise<void> {
    const [kind, whom] = fault.split(" ");
    const victim = whom === "leader" ? await this.#partitionLeader() : await this.#server(whom);
    const mend = await this.#inflict(kind, victim);
    try {
      if (kind === "cut" && "server" in victim) await untilNotReady(victim);
      await this.untilEveryDoorIsServed();
    } finally {
      await mend();
    }
    await this.untilEveryDoorIsServed();
    for (const { server } of this.replicas.servers)
      if (!server.running) throw new Error(`a server stopped by itself: ${server.stderr.slice(-1_000)}`);
  }

  /** Gives what ends the fault. */
  async #inflict(kind: string, victim: Muster | KafkaBroker): Promise<() => unknown> {
    const process = "server" in victim ? victim.server : victim;
    if (kind === "kill") return process.kill().then(() => () => victim.start());
    if (kind === "freeze") {
      process.signal("SIGSTOP");
      return () => process.signal("SIGCONT");
    }
    if (!("server" in victim))
      return cut(`meta skgid ${victim.ports[0]}`, ...victim.ports.map((port) => `tcp dport ${port}`));
    const own = `meta skgid ${groupOf(victim)}`;
    if (kind === "cut") return cut(...this.brokers.map(({ ports }) => `${own} tcp dport ${ports[0]}`));
    if (kind === "isolate") return cut(own, `tcp dport ${victim.port}`);
    await setClock(victim, kind === "advance" ? YEAR_MS : -YEAR_MS);
    return () => setClock(victim, 0);
  }

  async untilEveryDoorIsServed(): Promise<void> {
    const before = servedIn(this.load.history);
    await eventually(() => {
      // The first few answers may have been on their way already.
      const idle = [...servedIn(this.load.history)].filter(
        ([door, count]) => count < (before.get(door) ?? 0) + 3,
      );
      if (idle.length > 0)
        throw new Error(`no progress at ${idle.map(([door]) => door)}; ${this.load.history.surprises[0]}`);
      return true;
    }, PATIENCE_MS);
  }

  /** Stops the load, lets the watches catch up, and reads the log from every server. */
  async finish(executions: string): Promise<string[]> {
    const { load } = this;
    const stopped = await Promise.race([
      load.stop().then(() => true),
      sleep(PATIENCE_MS, false, { ref: false }),
    ]);
    if (!stopped) load.history.surprises.push("a call was never answered");
    load.history.executions = existsSync(executions)
      ? readFileSync(executions, "utf8").split("\n").slice(0, -1)
      : [];
    const logs: Logged[][] = [];
    for (const connection of load.loyal.filter((_, index) => this.replicas.servers[index].server.running)) {
      const log: Logged[] = [];
      for await (const entry of tailLog(connection, {})) log.push(logged(entry));
      logs.push(log);
    }
    const violations = () => violationsOf(load.history, logs);
    const caughtUp = () => !violations().some((violation) => violation.startsWith("broken watch"));
    await eventually(caughtUp, 30_000).catch(() => {});
    return violations();
  }

  async #server(whom: string): Promise<Muster> {
    return whom === "writer"
      ? this.replicas.writer()
      : (await this.replicas.followers())[this.#strikes++ % 2];
  }

  /** Once all three brokers have the partition again. */
  async #partitionLeader(): Promise<KafkaBroker> {
    const link = new Link({ brokers: this.brokers.map(({ address }) => address) }, (session) =>
      session.admin(),
    );
    const leader = async () => {
      const { topics } = await link.run((admin) =>
        admin.fetchTopicMetadata({ topics: [this.replicas.topic] }),
      );
      const [{ isr, leader }] = topics[0].partitions;
      return isr.length === this.brokers.length && this.brokers.find(({ id }) => id === leader);
    };
    return eventually(leader, PATIENCE_MS).finally(() => link.close());
  }
}

/** How many times each door has answered. */
export function servedIn({ writes, grants }: History): Map<string, number> {
  const counts = new Map(["muster", "armada", "rainbow", "cloud-tpu"].map((door) => [door, 0]));
  for (const { door } of writes) counts.set(door, (counts.get(door) ?? 0) + 1);
  for (const kind of ["split", "counter value", "rainbow job"]) counts.set(kind, grants[kind]?.length ?? 0);
  return counts;
}

/** Runs three brokers and three servers through the faults. `bug` is planted in the servers. */
export async function runFaults(faults: readonly Fault[], { bug = "", brokers = 3 } = {}) {
  const kafka = await startKafkaCluster({ size: brokers, ownGroups: true });
  const args = ["--rainbow-secret", RAINBOW_SECRET, "--snapshot-every", "2000"];
  const nodeFlags = bug
    ? ["--import", `${new URL("../support/plant-at-load.mjs", import.meta.url)}?${bug}`]
    : [];
  let [replicas, trial]: [Replicas?, Trial?] = [];
  try {
    replicas = await startReplicas({ kafka: kafka.brokers, args }, (server) => {
      server.nodeFlags.push(...nodeFlags);
      giveMachine(server, groupOf(server));
    });
    const [first] = replicas.servers;
    await first.startAgent({ args: ["--address", replicas.addresses] });
    trial = new Trial(kafka.nodes, replicas);
    const { history } = trial.load;
    await loadEveryDoor(trial.load, first.path("executions"));
    try {
      await trial.untilEveryDoorIsServed();
      for (const [index, fault] of faults.entries()) {
        const startMs = Date.now();
        await trial.strike(fault);
        say(`${index + 1}. ${fault}: over in ${Date.now() - startMs} ms`);
        await sleep(Math.random() * 1_000);
      }
    } catch (error) {
      history.surprises.push(String(error));
      trial.load.giveUp();
    }
    return { history, violations: await trial.finish(first.path("executions")) };
  } finally {
    trial?.load.close();
    await replicas?.close();
    await kafka.close();
  }
}
