import { spawn } from "node:child_process";
import type { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import type { Stop } from "../executor.js";
import { reasonOf } from "../files.js";
import type { Output } from "../process/output.js";
import { Interleaver } from "./interleaver.js";
import type { Pipe, Pipes } from "./pipes.js";
import type { Launch } from "./protocol.js";
import type { Streams } from "./spawners.js";
import { nodeFault, outputLost } from "./stops.js";

/** An attached reader that is not heard for this long is waited for no more. */
const READER_PATIENCE_MS = 60_000;

export interface CaptureEvents {
  grew(): void;
  lost(stop: Stop): void;
}

interface OutputFile {
  readonly input: Writable;
  readonly closed: Promise<void>;
  abandon(): void;
}

/** The writer runs in the pod's account, and a dead file server blocks only it. */
function openFile({ path, writer }: NonNullable<Launch["outputFile"]>, { lost }: CaptureEvents): OutputFile {
  const [program = "", ...args] = writer;
  const child = spawn(program, args, { cwd: "/", detached: true, stdio: ["pipe", "ignore", "pipe"] });
  child.on("error", () => {});
  if (child.pid === undefined)
    throw new Error(`${program} did not start: the node may be out of processes or files`);
  const complaint = text(child.stderr).catch(() => "");
  let settle: (problem?: string) => void = () => {};
  const closed = new Promise<string | undefined>((resolve) => {
    settle = resolve;
  }).then((problem) => {
    if (problem) lost(outputLost(path, problem));
  });
  child.once("exit", async (code) => {
    const isDone = code === 0 && child.stdin.writableEnded;
    settle(isDone ? undefined : (await complaint).trim().split(": ").at(-1) || "its writer was killed");
  });
  const abandon = (): void => {
    settle("the file system does not answer");
    child.kill("SIGKILL");
  };
  return { input: child.stdin.on("error", () => {}), closed, abandon };
}

/** Copies a pod's two streams to its directory and its output file. A pod waits for a slow reader, as at a pipe. */
export class Capture {
  /** The pod may be blocked in a write. */
  isPaused = false;
  readonly #pipes: Pipe[] = [];
  readonly #interleaver = new Interleaver((data, stderr) => this.#keep(data, stderr));
  /** The output file and the error file. */
  readonly #files: (OutputFile | undefined)[] = [];
  #isBroken = false;
  #readerHeardMs = 0;
  #isHurried = false;
  #onEnd: (() => void) | undefined;

  constructor(
    private readonly output: Output,
    private readonly events: CaptureEvents,
  ) {}

  async open(pipes: Pipes, launch: Launch): Promise<Streams> {
    const { uid, outputFile, errorFile, joinsStreams, attached, interactive } = launch;
    if (attached) this.hold(0n);
    const openPipe = async (stderr: boolean): Promise<string> => {
      const pipe = await pipes.open(uid);
      this.#pipes.push(pipe);
      pipe.reader
        .on("data", (data: Buffer) =>
          interactive?.terminal ? this.#keep(data, stderr) : this.#interleaver.push(data, stderr),
        )
        .on("end", () => this.#onEnd?.());
      return pipe.path;
    };
    const stdout = await openPipe(false);
    const streams = ["/dev/null", stdout, joinsStreams ? stdout : await openPipe(true)] as const;
    for (const named of [outputFile, errorFile]) {
      const file = named && openFile(named, this.events);
      file?.input.on("drain", () => this.pace()).on("close", () => this.pace());
      this.#files.push(file);
    }
    return streams;
  }

  /** The attached reader has all that comes before the cursor. */
  hold(cursor: bigint): void {
    this.#readerHeardMs = performance.now();
    this.output.holdFrom(cursor);
    this.pace();
  }

  /** From now on the pod waits for no reader, since it has ended or has only its grace period left. */
  hurry(): void {
    this.#isHurried = true;
    this.pace();
  }

  pace(): void {
    if (performance.now() > this.#readerHeardMs + READER_PATIENCE_MS) this.output.holdFrom(undefined);
    const mustWait =
      (this.output.isReaderBehind && !this.#isHurried) ||
      this.#files.some((file) => file?.input.writableNeedDrain);
    if (mustWait === this.isPaused) return;
    this.isPaused = mustWait;
    for (const { reader } of this.#pipes) reader[mustWait ? "pause" : "resume"]();
  }

  /** Call once no container is left to start. */
  seal(): void {
    for (const pipe of this.#pipes) pipe.seal();
  }

  /** Says whether both streams came to their end within `patienceMs`. */
  drain(patienceMs: number): Promise<boolean> {
    const isDrained = (): boolean => this.#pipes.every(({ reader }) => reader.readableEnded);
    this.hurry();
    if (isDrained()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, patienceMs, false);
      this.#onEnd = () => {
        if (!isDrained()) return;
        clearTimeout(timer);
        resolve(true);
      };
    });
  }

  /** Resolves when all that was read is written, or known to be lost. */
  async close(): Promise<void> {
    for (const pipe of this.#pipes.splice(0)) pipe.close();
    this.#interleaver.flush();
    for (const file of this.#files) file?.input.end();
    for (const file of this.#files) await file?.closed;
  }

  /** Gives up on an output file that takes no more. */
  abandon(): void {
    for (const file of this.#files) {
      file?.abandon();
      file?.input.destroy();
    }
  }

  #keep(data: Buffer, stderr: boolean): void {
    const file = this.#files[Number(stderr)] ?? this.#files[0];
    if (file?.input.writable) file.input.write(data);
    try {
      if (!this.#isBroken) this.output.append(data, stderr);
    } catch (error) {
      this.#isBroken = true;
      this.events.lost(nodeFault(`its output could not be kept on the node: ${reasonOf(error)}`));
    }
    this.events.grew();
    this.pace();
  }
}
