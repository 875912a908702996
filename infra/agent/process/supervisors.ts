import { spawn } from "node:child_process";
import { closeSync, mkdirSync, openSync, readdirSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import {
  type Answer,
  Channel,
  type FromSupervisor,
  type Question,
  SOCKET_FILE,
  SUPERVISORS_DIR,
  type ToSupervisor,
} from "../supervisor/protocol.js";
import { NO_SESSION } from "../supervisor/sessions.js";
import { NodeFault } from "./health.js";
import { toolPath } from "./programs.js";

const NODE_FLAGS = ["--max-semi-space-size=2", "--v8-pool-size=1"];
const WELCOME_TIMEOUT_MS = 60_000;

export type News = Exclude<FromSupervisor, { kind: "welcome" | "leaving" | "answer" }>;

export interface Listener {
  hear(news: News): void;
  /** The supervisor died while it had these pods. */
  orphaned(keys: readonly string[]): void;
}

/** The agent's line to one supervisor. */
export class Link {
  /** The pods that it has. */
  readonly keys = new Set<string>();
  /** Resolves with whether the supervisor is there. */
  readonly welcomed: Promise<boolean>;
  takesPods: boolean;
  readonly #channel: Channel<FromSupervisor, ToSupervisor>;
  #listener: Listener | undefined;
  readonly #backlog: ((listener: Listener) => void)[] = [];
  readonly #asked = new Map<number, (answer: Answer) => void>();
  #lastSerial = 0;
  #isClosed = false;

  constructor(socket: Socket, isOwn: boolean) {
    this.takesPods = isOwn;
    let settle: (isThere: boolean) => void;
    this.welcomed = new Promise((resolve, reject) => {
      const timer = setTimeout(
        () => reject(new NodeFault("a supervisor does not answer")),
        WELCOME_TIMEOUT_MS,
      );
      settle = (isThere) => {
        clearTimeout(timer);
        resolve(isThere);
      };
    });
    this.#channel = new Channel(socket, (message) => {
      if (message.kind === "answer") return this.#asked.get(message.serial)?.(message.answer);
      if (message.kind === "welcome") {
        for (const key of message.keys) this.keys.add(key);
        settle(true);
      } else if (message.kind === "leaving") this.takesPods = false;
      this.#whenListening((listener) => {
        if (message.kind === "ended") this.keys.delete(message.key);
        if (message.kind !== "welcome" && message.kind !== "leaving") listener.hear(message);
        if (!this.takesPods && this.keys.size === 0) this.close();
      });
    });
    socket.once("close", () => {
      this.takesPods = false;
      settle(false);
      for (const answer of this.#asked.values()) answer({ error: NO_SESSION });
      this.#whenListening((listener) => {
        const keys = [...this.keys];
        this.keys.clear();
        listener.orphaned(keys);
      });
    });
    this.send({ kind: "hello", pid: process.pid });
  }

  send(message: ToSupervisor): void {
    if (message.kind === "start" || message.kind === "adopt") this.keys.add(message.terms.key);
    this.#channel.send(message);
  }

  async ask(key: string, question: Question): Promise<Answer> {
    const serial = ++this.#lastSerial;
    if (this.#channel.socket.destroyed) throw new Error(NO_SESSION);
    this.send({ kind: "ask", serial, key, question });
    const answer = await new Promise<Answer>((resolve) => this.#asked.set(serial, resolve));
    this.#asked.delete(serial);
    if (answer.error) throw new Error(answer.error);
    return answer;
  }

  /** News waits until this is called, so that none is about a pod that the agent has not yet adopted. */
  listen(listener: Listener): void {
    this.#listener = listener;
    for (const action of this.#backlog.splice(0)) action(listener);
  }

  /** The supervisor runs its pods to their end, and then exits. */
  close(): void {
    this.#isClosed = true;
    this.#channel.close();
  }

  #whenListening(action: (listener: Listener) => void): void {
    if (this.#isClosed) return;
    if (this.#listener) action(this.#listener);
    else this.#backlog.push(action);
  }
}

/** A socket's path may have only about 100 bytes. Linux can reach it through a descriptor of its folder. */
async function reach(folder: string): Promise<Link | undefined> {
  let fd: number;
  try {
    fd = openSync(folder, "r");
  } catch {
    return undefined;
  }
  const link = new Link(
    connect(join(process.platform === "linux" ? `/proc/self/fd/${fd}` : folder, SOCKET_FILE)),
    false,
  );
  try {
    if (await link.welcomed) return link;
    rmSync(folder, { recursive: true, force: true });
    return undefined;
  } catch {
    link.close();
    throw new Error(`the supervisor whose pid names ${folder} does not answer: resume it, or kill it`);
  } finally {
    closeSync(fd);
  }
}

/** The supervisors of one directory: those that earlier agents left, and this agent's own. */
export class Supervisors {
  readonly #links = new Set<Link>();
  #own: Link | undefined;
  #listener: Listener | undefined;
  #isClosed = false;

  constructor(private readonly dir: string) {}

  async reachEarlier(): Promise<void> {
    const parent = join(this.dir, SUPERVISORS_DIR);
    mkdirSync(parent, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(parent)) {
      const link = await reach(join(parent, name));
      if (link) this.#links.add(link);
    }
  }

  listen(listener: Listener): void {
    this.#listener = listener;
    for (const link of this.#links) link.listen(listener);
  }

  holderOf(key: string): Link | undefined {
    for (const link of this.#links) if (link.keys.has(key)) return link;
    return undefined;
  }

  /** The one that takes new pods. It is started if there is none. */
  async own(): Promise<Link> {
    if (this.#isClosed) throw new NodeFault("its agent is stopping");
    if (!this.#own?.takesPods) this.#own = this.#start();
    const link = this.#own;
    if (!(await link.welcomed) || !link.takesPods)
      throw new NodeFault("the node could not start a supervisor");
    return link;
  }

  close(): void {
    this.#isClosed = true;
    for (const link of this.#links) link.close();
  }

  #start(): Link {
    const script = createRequire(import.meta.url).resolve("#supervisor");
    mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    const child = spawn(process.execPath, [...NODE_FLAGS, script], {
      cwd: this.dir,
      detached: true,
      env: { PATH: toolPath() },
      stdio: ["ignore", "ignore", "ignore", "pipe"],
    });
    child.on("error", () => {}).unref();
    if (child.pid === undefined) throw new NodeFault("the node could not start a supervisor");
    const link = new Link(child.stdio[3] as Socket, true);
    for (const other of this.#links) if (!other.takesPods && other.keys.size === 0) this.#links.delete(other);
    this.#links.add(link);
    if (this.#listener) link.listen(this.#listener);
    return link;
  }
}
