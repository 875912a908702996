import { exec, type Tools } from "./exec.js";
import { type Inlet, openInlet } from "./inlet.js";
import type { Exec, Launch, Terms } from "./protocol.js";
import type { End, Line } from "./session.js";
import type { Streams } from "./spawners.js";

/** The ways into a running pod: a further process, or the input of an interactive pod. */
export class Entry {
  readonly entrances: unknown;
  readonly lingerMs: number;
  readonly #firstMain: number;
  #isOver = false;
  #heardMs = performance.now();
  /** Ends the one session that has the pod's input. */
  #dismiss: ((end: End) => void) | undefined;

  private constructor(
    private readonly tools: Tools,
    private readonly terms: Terms,
    launch: Launch,
    private readonly inlet: Inlet | undefined,
  ) {
    this.entrances = launch.entrances;
    this.lingerMs = launch.interactive?.lingerMs ?? 0;
    this.#firstMain = launch.inits.length;
  }

  static async open(tools: Tools, terms: Terms, launch: Launch, streams: Streams): Promise<Entry> {
    const { interactive, uid } = launch;
    return new Entry(
      tools,
      terms,
      launch,
      interactive && (await openInlet(tools.pipes, streams, uid, interactive.terminal)),
    );
  }

  /** The pod would wait for ever for someone who has left. */
  get isAbandoned(): boolean {
    return !!this.inlet?.input.writable && performance.now() > this.#heardMs + this.lingerMs;
  }

  inletOf(container: number): Inlet | undefined {
    return container === this.#firstMain ? this.inlet : undefined;
  }

  async dial(wanted: Exec | undefined): Promise<Line> {
    if (wanted) return exec(this.tools, this.terms, wanted, () => this.#isOver);
    if (!this.inlet) throw new Error("it was started with no terminal and no input");
    return this.#attach(this.inlet);
  }

  /** Call once the pod's containers have exited. */
  seal(): void {
    this.#isOver = true;
    this.inlet?.seal();
  }

  close(): void {
    this.inlet?.close();
    this.#dismiss?.({ exitCode: 0 });
  }

  #attach({ input, resize }: Inlet): Line {
    let isCurrent = true;
    this.#dismiss?.({ exitCode: 1, message: "it has been attached from somewhere else" });
    const ended = new Promise<End>((resolve) => {
      this.#dismiss = (end) => {
        isCurrent = false;
        resolve(end);
      };
    });
    const heard = (): void => {
      if (isCurrent) this.#heardMs = performance.now();
    };
    heard();
    return {
      get input() {
        return isCurrent ? input : undefined;
      },
      ended,
      heard,
      resize: resize && ((size) => isCurrent && resize(size)),
      hangUp() {},
    };
  }
}
