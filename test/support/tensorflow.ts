// Real TensorFlow processes. Keep workers out of a trainer's process: it would read from them directly.
import { randomUUID } from "node:crypto";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { eventually, type Process } from "./process.js";
import { PYTHON_ENV, pythonWith } from "./python.js";
import { ROOT, type Sandbox } from "./sandbox.js";

const IMPORT_TIMEOUT_MS = 300_000;

export const TENSORFLOW_ENV = { ...PYTHON_ENV, CUDA_VISIBLE_DEVICES: "-1", TF_CPP_MIN_LOG_LEVEL: "2" };

/** The newest release. */
export const tensorflowPython = (): Promise<string> => pythonWith({ packages: ["tensorflow-cpu"] });

export class TensorFlow {
  private constructor(
    readonly process: Process,
    private readonly socket: string,
  ) {}

  /** It ends with the sandbox. */
  static async start(sandbox: Sandbox, python?: string): Promise<TensorFlow> {
    const socket = sandbox.path(randomUUID());
    const script = join(ROOT, "test/support/tensorflow-process.py");
    const process = sandbox.spawnProgram(python ?? (await tensorflowPython()), [script, socket], {
      env: TENSORFLOW_ENV,
    });
    // On a loaded machine the import takes longer than `printed` waits.
    await eventually(() => !process.running || process.stdout.includes("ready"), IMPORT_TIMEOUT_MS);
    await process.printed(/^ready$/m);
    return new TensorFlow(process, socket);
  }

  /** Calls a function of tensorflow-process.py. */
  async call<Result>(name: string, args: object = {}): Promise<Result> {
    const socket = connect(this.socket);
    socket.write(`${JSON.stringify([name, args])}\n`);
    const answer = await text(socket);
    const { result, error } = answer
      ? JSON.parse(answer)
      : { result: undefined, error: this.process.stderr.slice(-2000) };
    if (error !== undefined) throw new Error(error);
    return result;
  }

  /** Returns its address. */
  startWorker(dispatcher: string, options: { port?: number; heartbeat_ms?: number } = {}): Promise<string> {
    return this.call("start_worker", { dispatcher, ...options });
  }

  /** `pipeline` is a Python expression, and `options` are those of `distribute`. The policy is DYNAMIC by default. */
  async trainer(dispatcher: string, pipeline: string, options: object = {}) {
    const name = randomUUID();
    await this.call("distribute", { name, dispatcher, pipeline, ...options });
    return {
      /** With no count, the rest of the epoch; the call after that starts the next. */
      take: (count?: number) => this.call<number[]>("take", { name, count }),
      close: () => this.call("close", { name }),
    };
  }

  /** One whole epoch, sorted. */
  async read(dispatcher: string, pipeline: string, options?: object): Promise<number[]> {
    return sorted(await (await this.trainer(dispatcher, pipeline, options)).take());
  }
}

export const sorted = (numbers: readonly number[]): number[] => numbers.toSorted((a, b) => a - b);

export const upTo = (count: number): number[] => [...Array(count).keys()];
