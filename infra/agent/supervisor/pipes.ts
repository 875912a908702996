import { closeSync, constants, fchownSync, openSync, unlink } from "node:fs";
import { Socket } from "node:net";
import { join, resolve } from "node:path";
import { runProgram } from "../process/programs.js";

const BATCH = 32;
/** A socket sets these whatever it is given, and Node 20 is slow to add those that are missing. */
const SOCKET_DEFAULTS = { allowHalfOpen: false, emitClose: false, autoDestroy: true, decodeStrings: false };

/** One stream of a pod. */
export interface Pipe {
  /** What a container opens to write. */
  readonly path: string;
  readonly reader: Socket;
  /** Lets the reader see the end, once the pod's processes have closed the pipe too. */
  seal(): void;
  close(): void;
}

/** Named pipes. What Node calls a pipe is a socket, which a job could not open again as /dev/stderr. */
export class Pipes {
  readonly #free: string[] = [];
  #made = 0;
  #making: Promise<void> | undefined;

  constructor(private readonly dir: string) {}

  /** `uid` is the account that is to write, if it is not the supervisor's. */
  async open(uid: number | undefined): Promise<Pipe> {
    const path = await this.#take();
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const reader = new Socket({ fd, readable: true, writable: false, ...SOCKET_DEFAULTS }).on(
      "error",
      () => {},
    );
    let writer: number | undefined;
    const seal = (): void => {
      if (writer !== undefined) closeSync(writer);
      writer = undefined;
    };
    const close = (): void => {
      seal();
      // A pipe that another account has owned, or that a process still holds, must carry no other pod's output.
      if (uid === undefined && reader.readableEnded) this.#free.push(path);
      else unlink(path, () => {});
      reader.destroy();
    };
    try {
      writer = openSync(path, constants.O_WRONLY);
      if (uid !== undefined) fchownSync(fd, uid, -1);
    } catch (error) {
      close();
      throw error;
    }
    return { path, reader, seal, close };
  }

  /** A pipe for a process to read. Until `release`, writing does not fail for lack of a reader. */
  async openInput(uid: number | undefined): Promise<{ path: string; writer: Socket; release(): void }> {
    const path = await this.#take();
    let reader: number | undefined = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const release = (): void => {
      if (reader === undefined) return;
      closeSync(reader);
      reader = undefined;
      unlink(path, () => {});
    };
    try {
      if (uid !== undefined) fchownSync(reader, uid, -1);
      const fd = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
      return { path, writer: new Socket({ fd, readable: false, writable: true }), release };
    } catch (error) {
      release();
      throw error;
    }
  }

  async #take(): Promise<string> {
    while (this.#free.length === 0) await this.#make();
    return this.#free.pop() as string;
  }

  #make(): Promise<void> {
    this.#making ??= (async () => {
      const paths = Array.from({ length: BATCH }, () => join(this.dir, `pipe-${this.#made++}`));
      await runProgram(["mkfifo", "-m", "600", ...paths.map((path) => resolve(path))]);
      this.#free.push(...paths);
    })().finally(() => {
      this.#making = undefined;
    });
    return this.#making;
  }
}
