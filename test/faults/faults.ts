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
  "rewind follower",
];

interface Effect {
  /** The longest time in which no client had a write acknowledged. */
  readonly pauseMs: number;
  /** From the fault's start until every door had been served again. */
  readonly servedMs: number;
}

/** A server's sockets belong to a group of its own, by which the firewall knows them. */
const groupOf = ({ port }: Muster): number => port;

/**
 * A load balancer must learn of a server that is cut off from Kafka before its retries would end, at 20 s. That is
 * counted in probes, which a slow machine also delays.
 */
async function untilNotReady({ url }: Muster): Promise<void> {
  const startMs = performance.now();
  for (let probes = 0; (await fetch(`${url}/readyz`)).status !== 503; await sleep(250))
    if (++probes === 72) throw new Error("a server that is cut off from Kafka stays ready");
  say(`   not ready after ${Math.round(performance.now() - startMs)} ms`);
}

const say = (line: string) => void process.stderr.write(`${line}\n`);

/** Brokers, servers and an agent, under load. */
class Trial {
  #strikes = 0;

  constructor(
    private readonly brokers: readonly KafkaBroker[],
    private readonly replicas: Replicas,
    readonly load: Load,
    private readonly executionsPath: string,
  ) {}

  /** The fault lasts until every door has been served in spite of it. */
  async strike(fault: Fault): Promise<Effect> {
    const [kind, whom] = fault.split(" ");
    const victim = whom === "leader" ? await this.#partitionLeader() : await this.#server(whom);
    const mend = await this.#inflict(kind, victim);
    const notReady = kind === "cut" && "server" in victim && untilNotReady(victim);
    const [effect] = await Promise.all([this.#measure(), notReady]).finally(mend);
    await this.untilEveryDoorIsServed();
    if ("server" in victim && /unavailable: The timestamp/.test(victim.server.stderr))
      throw new Error("a writer kept trying with a time that Kafka refuses");
    for (const { server } of this.replicas.servers)
      if (!server.running) throw new Error(`a server stopped by itself: ${server.stderr.slice(-1_000)}`);
    return effect;
  }

  async #measure(): Promise<Effect> {
    const { writes } = this.load.history;
    const [startMs, earlier] = [performance.now(), writes.length];
    await this.untilEveryDoorIsServed();
    const times = [startMs, ...writes.slice(earlier).map(({ atMs }) => atMs)];
    const pauseMs = Math.max(...times.slice(1).map((atMs, index) => atMs - times[index]));
    return { pauseMs: Math.round(pauseMs), servedMs: Math.round(performance.now() - startMs) };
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
    const before = this.#served();
    await eventually(() => {
      // The first few answers may have been on their way already.
      const idle = [...this.#served()].filter(([door, count]) => count < (before.get(door) ?? 0) + 3);
      if (idle.length > 0)
        throw new Error(`no progress at ${idle.map(([door]) => door)}; ${this.load.history.surprises[0]}`);
      return true;
    }, PATIENCE_MS);
  }

  /** Stops the load, lets the watches catch up, and reads the log from every server. */
  async finish(): Promise<string[]> {
    const { load } = this;
    const stopped = await Promise.race([
      load.stop().then(() => true),
      sleep(PATIENCE_MS, false, { ref: false }),
    ]);
    if (!stopped) load.history.surprises.push("a call was never answered");
    this.#readExecutions();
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

  #readExecutions(): void {
    const path = this.executionsPath;
    this.load.history.executions = existsSync(path)
      ? readFileSync(path, "utf8").split("\n").slice(0, -1)
      : [];
  }

  #served(): Map<string, number> {
    this.#readExecutions();
    return servedIn(this.load.history);
  }

  async #server(whom: string): Promise<Muster> {
    return whom === "writer"
      ? this.replicas.writer()
      : (await this.replicas.followers())[this.#strikes++ % 2];
  }

  /** Once all three brokers have every partition again. */
  async #partitionLeader(): Promise<KafkaBroker> {
    const link = new Link({ brokers: this.brokers.map(({ address }) => address) }, (session) =>
      session.admin(),
    );
    const leader = async () => {
      const { topic } = this.replicas;
      const names = [topic, `${topic}.payloads`, "__consumer_offsets"];
      const { topics } = await link.run((admin) => admin.fetchTopicMetadata({ topics: names }));
      const isWhole = topics.every(({ partitions }) => partitions[0].isr.length === this.brokers.length);
      const { leader } = topics.find(({ name }) => name === topic).partitions[0];
      return isWhole && this.brokers.find(({ id }) => id === leader);
    };
    return eventually(leader, PATIENCE_MS).finally(() => link.close());
  }
}

/** How many times each door has answered, and the agent has run a job. */
export function servedIn({ writes, grants, executions }: History): Map<string, number> {
  const counts = new Map(["muster", "armada", "rainbow", "cloud-tpu"].map((door) => [door, 0]));
  for (const { door } of writes) counts.set(door, (counts.get(door) ?? 0) + 1);
  for (const kind of ["split", "counter value", "rainbow job"]) counts.set(kind, grants[kind]?.length ?? 0);
  return counts.set("agent", executions.length);
}

export interface Options {
  /** It is planted in the servers. */
  readonly bug?: string;
  readonly brokers?: number;
  /** As before Kafka 4. Otherwise the brokers refuse a writer whose clock is far ahead. */
  readonly takesAnyTime?: boolean;
  /** Lightens the load: no client pauses for less between its rounds. */
  readonly leastPauseMs?: number;
}

/** Runs three brokers and three servers through the faults. */
export async function runFaults(faults: readonly Fault[], options: Options) {
  const { bug, brokers = 3, takesAnyTime, leastPauseMs } = options;
  const settings = takesAnyTime ? { "log.message.timestamp.after.max.ms": 2 * YEAR_MS } : {};
  const kafka = await startKafkaCluster({ size: brokers, settings, ownGroups: true });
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
    const agent = await first.startAgent({
      args: ["--address", replicas.addresses, "--token", replicas.token],
    });
    trial = new Trial(kafka.nodes, replicas, new Load(replicas, leastPauseMs), first.path("executions"));
    const { history } = trial.load;
    await loadEveryDoor(trial.load, first.path("executions"));
    try {
      await trial.untilEveryDoorIsServed();
      for (const [index, fault] of faults.entries()) {
        const startMs = Date.now();
        const { pauseMs, servedMs } = await trial.strike(fault);
        const times = `writes paused ${pauseMs} ms, all doors served after ${servedMs} ms`;
        say(`${index + 1}. ${fault}: ${times}, over in ${Date.now() - startMs} ms`);
        await sleep(Math.random() * 1_000);
      }
    } catch (error) {
      history.surprises.push(String(error));
      for (const { address, server } of replicas.servers)
        say(`${address} said:\n${server.stderr.slice(-4_000)}`);
      say(`The agent said:\n${agent.stderr.slice(-4_000)}`);
      trial.load.giveUp();
    }
    return { history, violations: await trial.finish() };
  } finally {
    trial?.load.close();
    await replicas?.close();
    await kafka.close();
  }
}
