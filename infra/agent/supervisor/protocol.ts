// What an agent and a supervisor say to each other. After an upgrade a newer agent talks to an older
// supervisor, so messages change only by addition. A supervisor gets `start` only from the agent that made it.
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Stop } from "../executor.js";
import type { SessionCall, SessionReply, Size } from "./session.js";

/** In the agent's directory. A supervisor's folder is named by its pid, and holds its socket and its pipes. */
export const SUPERVISORS_DIR = "supervisors";
export const SOCKET_FILE = "socket";
export const PODS_DIR = "pods";
export const RECORD_FILE = "pod.json";

/** A process that leads a session, all of whose other processes are a pod's. */
export interface Leader {
  readonly pid: number;
  readonly birth: string;
}

export interface Signal {
  readonly name: NodeJS.Signals;
  /** Only each container's first process gets it, and not every process that handles it. */
  readonly mainOnly: boolean;
  /** Only what sessions started can get it. */
  readonly stepsOnly?: boolean;
}

/** What a supervisor holds a pod to. */
export interface Terms {
  readonly key: string;
  /** The text of the pod's record, which only agents understand. */
  readonly record: string;
  readonly tag: string;
  readonly graceMs: number;
  /** 0 is no limit, here and for memory. */
  readonly deadlineSeconds: number;
  readonly warning: (Signal & { readonly secondsBefore: number }) | undefined;
  readonly memoryBytes: number;
  readonly cgroup: string | undefined;
  readonly segmentBytes: number;
  /** Set if Podman or Docker runs the pod: for each container, the words that remove it. */
  readonly removals?: readonly (readonly string[])[] | undefined;
}

/** With this a command says that the kernel killed its container. */
export const OUT_OF_MEMORY_REFUSAL = "out-of-memory";

/** One container: a shell script that ends by becoming the container's program. */
export interface Command {
  /** It may write the line "refused REASON" to descriptor 5. */
  readonly script: string;
  /** The words that enter the pod's account. Empty for the supervisor's own. */
  readonly become: readonly string[];
}

export interface Launch {
  readonly inits: readonly Command[];
  readonly mains: readonly Command[];
  /** The first of `mains` to fail stops the others. */
  readonly failFast: boolean;
  /** Set if the pod runs in another account than the supervisor. */
  readonly uid: number | undefined;
  /** Whether to make the folder `work` in the pod's directory. */
  readonly needsWorkDir: boolean;
  /** A program that takes both streams on its standard input, and appends them to `path`. */
  readonly outputFile: { readonly path: string; readonly writer: readonly string[] } | undefined;
  /** Takes standard error, which `outputFile` then does not. */
  readonly errorFile?: Launch["outputFile"];
  /** Both streams go into one pipe, which keeps their exact order. */
  readonly joinsStreams?: boolean | undefined;
  /** A reader is on its way, and must get every byte. */
  readonly attached: boolean;
  /** The first of `mains` takes its input from a session. */
  readonly interactive?: { readonly terminal: Size | undefined; readonly lingerMs: number } | undefined;
  /** What an agent needs to plan an `Exec`. Only agents understand it, and it is never written down. */
  readonly entrances?: unknown;
}

/** A further process in a running pod. */
export interface Exec {
  readonly command: Command;
  /** As in `Launch`. */
  readonly uid: number | undefined;
  readonly stdin: boolean;
  readonly terminal: Size | undefined;
  /** Set if an engine starts the process outside the command's session: NAME=VALUE, in its environment alone. */
  readonly mark?: string | undefined;
  /** What to say for each reason that the command may refuse with. */
  readonly refusals: Readonly<Record<string, string>>;
}

export type Question =
  | { kind: "entrances" }
  /** With no `exec`, the session is the pod's own input. */
  | { kind: "open"; id: string; lingerMs: number; exec: Exec | undefined }
  | { kind: "call"; id: string; call: SessionCall };

export interface Answer extends SessionReply {
  readonly error?: string;
  readonly entrances?: unknown;
}

/** A pod that no supervisor has: its own has died, or it runs under the shell wrapper of 0.1.0. */
export interface Adoption {
  readonly ageMs: number;
  readonly wrapper: Leader | undefined;
  /** The agent saw the pod's supervisor die. */
  readonly orphaned: boolean;
}

export type ToSupervisor =
  | { kind: "hello"; pid: number }
  | { kind: "start"; terms: Terms; launch: Launch }
  | { kind: "adopt"; terms: Terms; adoption: Adoption }
  | { kind: "ask"; serial: number; key: string; question: Question }
  | { kind: "stop"; key: string; stop: Stop }
  | { kind: "signal"; key: string; signal: Signal }
  | { kind: "deadline"; key: string; seconds: number }
  /** Asks for one `output` message, once there is output past the cursor. */
  | { kind: "watch"; key: string; cursor: string }
  /** The attached reader has all that comes before the cursor. */
  | { kind: "hold"; key: string; cursor: string };

export type FromSupervisor =
  /** The answer to a hello, once no earlier agent's message is left to act on. */
  | { kind: "welcome"; keys: string[] }
  | { kind: "answer"; serial: number; answer: Answer }
  | { kind: "started"; key: string }
  | { kind: "output"; key: string }
  /** Each pod's memory in bytes, by key. */
  | { kind: "usage"; memory: Record<string, number> }
  /** Each pod's processor time so far, by key. */
  | { kind: "time"; cpuMs: Record<string, number> }
  /** No process is left. `status` is the text of the pod's status file, which a full disk may have cut short. */
  | { kind: "ended"; key: string; status: string }
  /** It takes no more pods. */
  | { kind: "leaving" };

/** JSON, one message a line. Those of one turn of the event loop share a write. */
export class Channel<In, Out> {
  #unsent = "";

  constructor(
    readonly socket: Socket,
    receive: (message: In) => void,
  ) {
    // The peer's death is heard as "close". It may leave half a line, which counts for nothing.
    let isWhole = true;
    socket.prependListener("end", () => {
      isWhole = false;
    });
    createInterface({ input: socket })
      .on("line", (line) => isWhole && receive(JSON.parse(line)))
      .on("error", () => {});
    socket.on("error", () => {});
  }

  send(message: Out): void {
    if (this.#unsent === "") setImmediate(() => this.#flush());
    this.#unsent += `${JSON.stringify(message)}\n`;
  }

  close(): void {
    this.#flush();
    this.socket.end(() => this.socket.destroy());
  }

  #flush(): void {
    if (this.#unsent !== "" && this.socket.writable) this.socket.write(this.#unsent);
    this.#unsent = "";
  }
}
