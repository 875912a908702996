// The supervisor: a small process that an agent starts in its directory, and that outlives it. It runs that
// agent's pods to their end, serves whichever agent comes next, and then exits.

import { rmSync, utimesSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { join } from "node:path";
import { optimizeLightly } from "../compiler.js";
import { makeFolders, reasonOf } from "../files.js";
import { Census } from "./census.js";
import { closeInherited } from "./descriptors.js";
import { Pipes } from "./pipes.js";
import { type Host, Pod } from "./pod.js";
import {
  type Answer,
  Channel,
  type FromSupervisor,
  type Question,
  SOCKET_FILE,
  SUPERVISORS_DIR,
  type Terms,
  type ToSupervisor,
} from "./protocol.js";
import { Sessions } from "./sessions.js";
import { Spawners } from "./spawners.js";
import { WIPED } from "./stops.js";

const TICK_MS = 250;
const TICKS_PER_TIMING = 8;
/** The socket to the agent that started this supervisor. */
const PARENT_FD = 3;

type AgentChannel = Channel<ToSupervisor, FromSupervisor>;

class Supervisor implements Host {
  readonly census = new Census();
  readonly spawners = new Spawners();
  readonly #dir = join(SUPERVISORS_DIR, String(process.pid));
  readonly pipes = new Pipes(this.#dir);
  readonly #sessions = new Sessions();
  readonly #pods = new Map<string, Pod>();
  /** The first is served. A dead agent's last messages are acted on before the next agent is welcomed. */
  readonly #agents: { channel: AgentChannel; hasGreeted: boolean }[] = [];
  #ticks = 0;
  #isLeaving = false;
  #isInterrupted = false;

  get hasAgent(): boolean {
    return this.#agents.length > 0;
  }

  open(): void {
    rmSync(this.#dir, { recursive: true, force: true });
    makeFolders(this.#dir);
    // A relative path is short enough for a socket wherever the directory is.
    createServer((socket) => this.#serve(socket)).listen(join(this.#dir, SOCKET_FILE), () => {
      this.#serve(new Socket({ fd: PARENT_FD }));
      setInterval(() => this.#tick(), TICK_MS);
    });
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => this.#interrupt());
    // Node would open its debugger.
    process.on("SIGUSR1", () => {});
  }

  tell(message: FromSupervisor): void {
    const [agent] = this.#agents;
    if (agent?.hasGreeted) agent.channel.send(message);
  }

  #serve(socket: Socket): void {
    const channel: AgentChannel = new Channel(socket, (message) => {
      if (message.kind === "ask") {
        return void this.#answer(message.key, message.question)
          .catch((error: unknown) => ({ error: reasonOf(error) }))
          .then((answer) => channel.send({ kind: "answer", serial: message.serial, answer }));
      }
      if (message.kind !== "hello") return this.#obey(message);
      agent.hasGreeted = true;
      this.census.exempt(message.pid);
      if (this.#agents[0] === agent) this.#welcome();
    });
    const agent = { channel, hasGreeted: false };
    this.#agents.push(agent);
    socket.once("close", () => {
      const index = this.#agents.indexOf(agent);
      this.#agents.splice(index, 1);
      if (index > 0) return;
      this.#welcome();
      this.#leave();
    });
  }

  #welcome(): void {
    for (const pod of this.#pods.values()) pod.restore();
    this.tell({ kind: "welcome", keys: [...this.#pods.keys()] });
  }

  #obey(message: Exclude<ToSupervisor, { kind: "hello" }>): void {
    const pod = "key" in message ? this.#pods.get(message.key) : undefined;
    if (message.kind === "start") this.#follow(message.terms, (fresh) => fresh.start(message.launch));
    else if (message.kind === "adopt") this.#follow(message.terms, (found) => found.adopt(message.adoption));
    else if (message.kind === "stop") pod?.stop(message.stop);
    else if (message.kind === "signal") pod?.signal(message.signal);
    else if (message.kind === "deadline") pod?.moveDeadline(message.seconds);
    else if (message.kind === "watch") pod?.watch(BigInt(message.cursor));
    else if (message.kind === "hold") pod?.capture.hold(BigInt(message.cursor));
  }

  async #answer(key: string, question: Question): Promise<Answer> {
    if (question.kind === "call") return this.#sessions.call(key, question.id, question.call);
    const entry = this.#pods.get(key)?.entry;
    if (!entry) throw new Error("the pod has ended, or was started by an older agent");
    if (question.kind === "entrances") return { entrances: entry.entrances };
    await this.#sessions.open(key, question.id, question.lingerMs, () => entry.dial(question.exec));
    return {};
  }

  #follow(terms: Terms, run: (pod: Pod) => Promise<string>): void {
    const pod = new Pod(this, terms);
    this.#pods.set(terms.key, pod);
    void run(pod).then((status) => {
      this.#pods.delete(terms.key);
      this.#sessions.podEnded(terms.key);
      this.tell({ kind: "ended", key: terms.key, status });
      this.#exitIfDone();
    });
    if (this.#isInterrupted) pod.interrupt();
  }

  #tick(): void {
    this.spawners.trim();
    if (this.#isUnreachable()) {
      for (const pod of this.#pods.values()) pod.stop(WIPED);
      this.#leave();
    }
    if (this.#pods.size === 0) return;
    this.census.refresh();
    const memory: Record<string, number> = {};
    for (const [key, pod] of this.#pods) {
      pod.tick();
      memory[key] = pod.members.meter.usedBytes;
    }
    this.tell({ kind: "usage", memory });
    if (++this.#ticks % TICKS_PER_TIMING !== 0) return;
    const cpuMs: Record<string, number> = {};
    for (const [key, { members }] of this.#pods) {
      const ms = members.cpuMs();
      if (ms !== undefined) cpuMs[key] = ms;
    }
    this.tell({ kind: "time", cpuMs });
  }

  /** No later agent could find pods that went on. Touching the socket also keeps a cleaner of /tmp off it. */
  #isUnreachable(): boolean {
    try {
      utimesSync(join(this.#dir, SOCKET_FILE), new Date(), new Date());
      return false;
    } catch (error) {
      return (error as NodeJS.ErrnoException).code === "ENOENT";
    }
  }

  /** A shutdown signals every process. Whatever a job exits with after that, it did not finish. */
  #interrupt(): void {
    this.#isInterrupted = true;
    for (const pod of this.#pods.values()) pod.interrupt();
    this.#leave();
  }

  #leave(): void {
    if (!this.#isLeaving) this.tell({ kind: "leaving" });
    this.#isLeaving = true;
    this.#exitIfDone();
  }

  /** An agent hangs up on a leaving supervisor that has none of its pods. Idle spawners end with their input. */
  #exitIfDone(): void {
    if (!this.#isLeaving || this.#pods.size > 0 || this.hasAgent) return;
    try {
      rmSync(this.#dir, { recursive: true, force: true });
    } finally {
      process.exit(0);
    }
  }
}

closeInherited(PARENT_FD);
optimizeLightly();
new Supervisor().open();
