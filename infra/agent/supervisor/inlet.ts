// The two ways in which a process gets input: a pipe, or a terminal.
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, constants, fchownSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import { Writable } from "node:stream";
import type { Pipes } from "./pipes.js";
import type { Size } from "./session.js";
import type { Streams } from "./spawners.js";

export interface Inlet {
  /** What the process opens. */
  readonly streams: Streams;
  readonly input: Writable;
  resize?(size: Size): void;
  /** Call once the process has opened `streams`. */
  opened(): void;
  /** Call once the process has exited. The output goes on to its end. */
  seal(): void;
  close(): void;
}

interface NativePty {
  open(columns: number, rows: number): { master: number; slave: number; pty: string };
  resize(fd: number, columns: number, rows: number): void;
}

/** `streams` are those that the process would have had with no input. `uid` is as in `Launch`. */
export async function openInlet(
  pipes: Pipes,
  streams: Streams,
  uid: number | undefined,
  terminal: Size | undefined,
): Promise<Inlet> {
  if (terminal) return openTerminal(streams[1], uid, terminal);
  const { path, writer, release } = await pipes.openInput(uid);
  // A pipe that is closed before its reader has opened it loses its data.
  let onOpened = (): void => {};
  const opened = new Promise<void>((resolve) => {
    onOpened = resolve;
  }).then(release);
  const input = new Writable({
    write: (data, _, done) => void writer.write(data, done),
    final: () => void opened.then(() => writer.destroy()),
  }).on("error", () => {});
  writer.on("error", () => {}).once("close", () => input.destroy());
  const close = (): void => {
    release();
    writer.destroy();
  };
  return {
    streams: [path, streams[1], streams[2]],
    input,
    opened: onOpened,
    seal: close,
    close,
  };
}

/**
 * Two `cat`s hold the terminal's master side. The supervisor must not: the package opens it so that every later
 * child would inherit it, and Node blocks when it writes to a master whose reader is busy.
 */
function openTerminal(outputPath: string, uid: number | undefined, { columns, rows }: Size): Inlet {
  const { requireBinary } = createRequire(import.meta.url)("@lydell/node-pty/requireBinary.js");
  const native: NativePty = requireBinary("pty.node");
  const { master, slave, pty } = native.open(columns, rows);
  const borrowed = [master, slave];
  const copiers: ChildProcess[] = [];
  let held: number | undefined;
  const seal = (): void => {
    if (held !== undefined) closeSync(held);
    held = undefined;
    copiers[0]?.kill("SIGKILL");
  };
  const close = (): void => {
    seal();
    copiers[1]?.kill("SIGKILL");
  };
  const copy = (from: number | "pipe", to: number): ChildProcess => {
    const copier = spawn("cat", [], { cwd: "/", detached: true, stdio: [from, to, "ignore"] });
    copiers.push(copier.on("error", () => {}));
    if (copier.pid === undefined)
      throw new Error("cat did not start: the node may be out of processes or files");
    return copier;
  };
  try {
    held = openSync(pty, constants.O_RDWR | constants.O_NOCTTY);
    // A copier that inherited this one would keep the terminal open for ever.
    closeSync(borrowed.pop() as number);
    if (uid !== undefined) fchownSync(held, uid, -1);
    const output = openSync(outputPath, constants.O_WRONLY);
    borrowed.push(output);
    const keyboard = copy("pipe", master).stdin as Writable;
    copy(master, output);
    return {
      streams: [pty, pty, pty],
      input: keyboard.on("error", () => {}),
      resize: (size) => held !== undefined && native.resize(held, size.columns, size.rows),
      opened() {},
      seal,
      close,
    };
  } catch (error) {
    close();
    throw error;
  } finally {
    for (const fd of borrowed) closeSync(fd);
  }
}
