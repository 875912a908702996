// This process's own standard streams, as one end of a session.
import { spawnSync } from "node:child_process";
import type { SessionOutput } from "../../gen/muster/v1/session_service_pb.js";
import type { JobSession } from "../../infra/client/session.js";
import { drained, notes } from "../support/output/print.js";

const DEFAULT_SIZE = { columns: 80, rows: 24 };
/** Ctrl-D twice, since the first may only finish a line. */
const END_OF_INPUT = Uint8Array.of(4, 4);
const [RETURN, TILDE, DOT] = [0x0d, 0x7e, 0x2e];

export function terminalSize(): { columns: number; rows: number } {
  const { columns, rows } = process.stdout.isTTY ? process.stdout : process.stderr;
  return columns && rows ? { columns, rows } : DEFAULT_SIZE;
}

export function terminalType(): string {
  return process.env.TERM || "xterm";
}

/** As in ssh, "~." at the start of a line leaves, and "~~" is one "~". */
export class Escapes {
  wantsToLeave = false;
  #state: "line start" | "after tilde" | "in line" = "line start";

  /** Gives what is to be sent. */
  filter(keys: Uint8Array): Buffer {
    const sent: number[] = [];
    for (const key of keys) {
      const state = this.#state;
      this.wantsToLeave ||= state === "after tilde" && key === DOT;
      if (this.wantsToLeave) break;
      this.#state =
        state === "line start" && key === TILDE ? "after tilde" : key === RETURN ? "line start" : "in line";
      if (state === "after tilde" && key !== TILDE) sent.push(TILDE);
      if (this.#state !== "after tilde") sent.push(key);
    }
    return Buffer.from(sent);
  }
}

export interface Feed {
  /** Resolves if the user types the escape. Rejects if the input cannot be read. */
  readonly left: Promise<"left">;
  /** Gives the terminal back as it was. */
  stop(): void;
}

/** Sends standard input to the session. For a remote terminal, every key goes as it is typed, and the size too. */
export function feed(session: JobSession, toTerminal: boolean): Feed {
  const { stdin } = process;
  const escapes = toTerminal && stdin.isTTY ? new Escapes() : undefined;
  // The session's reader hears of its failure too, and says why.
  const send = (data: Uint8Array, eof = false): Promise<boolean> =>
    session.write(data, eof).catch(() => false);
  const resize = (): void => void session.resize(terminalSize()).catch(() => {});
  const left = new Promise<"left">((leave, fail) => {
    stdin.on("error", (error) => fail(new Error(`standard input cannot be read: ${error.message}`)));
    stdin.on("end", () => void (toTerminal ? send(END_OF_INPUT) : send(new Uint8Array(), true)));
    stdin.on("data", (data: Buffer) => {
      // The keyboard is never paused, so that the escape works during an outage.
      if (escapes) void send(escapes.filter(data));
      else {
        stdin.pause();
        void send(data).then((isOpen) => isOpen && stdin.resume());
      }
      if (escapes?.wantsToLeave) leave("left");
    });
  });
  if (escapes) {
    stdin.setRawMode(true);
    notes.lineEnd = "\r\n";
    // Node's raw mode still turns each newline into two characters, which a remote terminal has done if it wants to.
    spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  }
  if (toTerminal) process.on("SIGWINCH", resize);
  return {
    left,
    stop() {
      process.off("SIGWINCH", resize);
      notes.lineEnd = "\n";
      if (escapes) stdin.setRawMode(false);
      stdin.destroy();
    },
  };
}

export async function copyOutput({ data, stderr }: Pick<SessionOutput, "data" | "stderr">): Promise<void> {
  const stream = stderr ? process.stderr : process.stdout;
  stream.write(data);
  await drained(stream);
}
