import { resolve } from "node:path";
import { Closers } from "../../infra/server/closers.js";
import { freePort, Muster, type MusterOptions, Sandbox } from "../../test/support/muster.js";
import { figure, median } from "./figures.js";

export interface Settings {
  readonly quick: boolean;
  readonly rounds: number;
  /** Sides to leave out. */
  readonly without: readonly string[];
  readonly profile?: string | undefined;
}

/** What each file in `bench/rows` exports as `row`. It is selected by its file's name. */
export interface Row {
  /** Fetches what the row needs. `run` has no network but loopback, and is in another process. */
  install?(settings: Settings): Promise<unknown>;
  /** Throws if any effect that it counts did not happen. */
  run(bench: Bench): Promise<void>;
}

export interface Goal {
  readonly atLeast?: number;
  readonly atMost?: number;
}

export interface Result extends Goal {
  readonly row: string;
  readonly title: string;
  readonly unit: string;
  readonly value: number;
  /** Where there is one, the goal is for its `ratio`, and otherwise for `value`. */
  readonly against?: { side: string; value: number; ratio: number; ratios: number[] };
}

export interface Comparison {
  readonly title: string;
  readonly unit: string;
  /** Each does the work once and gives its figure. The first is compared with each of the others. */
  readonly sides: Readonly<Record<string, (() => Promise<number>) | undefined>>;
  /** By side, for the first side's figure over that side's. */
  readonly goals?: Readonly<Record<string, Goal>>;
}

/** One row's run. What it starts is stopped when the row ends. */
export class Bench {
  readonly #closers = new Closers();
  readonly #startMs = performance.now();

  constructor(
    private readonly row: string,
    readonly settings: Settings,
    private readonly results: Result[],
  ) {}

  size<T>(quick: T, full: T): T {
    return this.settings.quick ? quick : full;
  }

  wants(side: string): boolean {
    return !this.settings.without.includes(side);
  }

  say(progress: string): void {
    console.error(`${this.row} [${Math.round((performance.now() - this.#startMs) / 1000)} s] ${progress}`);
  }

  defer(close: () => unknown): void {
    this.#closers.add(async () => void (await close()));
  }

  /** A directory, and the processes started in it. */
  sandbox(): Sandbox {
    const sandbox = new Sandbox();
    this.defer(() => sandbox.close());
    return sandbox;
  }

  /** A server as it ships, tokens and all. `nodeFlags` are for each process in its sandbox. */
  async muster(options: MusterOptions = {}, ...nodeFlags: string[]): Promise<Muster> {
    const muster = new Muster(await freePort(), options);
    const { profile } = this.settings;
    this.defer(async () => {
      if (profile) await muster.server?.stop();
      await muster.close();
    });
    muster.nodeFlags.push(...nodeFlags);
    if (profile) muster.nodeFlags.push("--cpu-prof", `--cpu-prof-dir=${resolve(profile)}`);
    await muster.start();
    return muster;
  }

  /** A figure that has no peer. */
  record(title: string, value: number, unit: string, goal: Goal = {}): void {
    this.say(`${title}: ${figure(value)} ${unit}`);
    this.results.push({ row: this.row, title, value, unit, ...goal });
  }

  /** Records the median over the rounds. */
  async measure(title: string, unit: string, once: () => Promise<number>, goal: Goal = {}): Promise<void> {
    const values: number[] = [];
    for (let round = 0; round < this.settings.rounds; round++) values.push(await once());
    this.record(title, median(values), unit, goal);
  }

  /** The sides take turns, in reverse order every other round. A ratio is the median of the rounds' ratios. */
  async compare({ title, unit, sides, goals = {} }: Comparison): Promise<void> {
    const entrants = Object.entries(sides).flatMap(([side, once]) =>
      once && this.wants(side) ? { side, once, values: [] as number[] } : [],
    );
    for (let round = 0; round < this.settings.rounds; round++) {
      for (const { once, values } of round % 2 ? entrants.toReversed() : entrants) values.push(await once());
      const figures = entrants.map(({ side, values }) => `${side} ${figure(values[round] ?? 0)}`);
      this.say(`${title}: ${figures.join(", ")} ${unit}`);
    }
    const [own, ...peers] = entrants;
    if (!own) return;
    const result = { row: this.row, title, unit, value: median(own.values) };
    if (peers.length === 0) this.results.push(result);
    for (const { side, values } of peers) {
      const ratios = values.map((value, round) => (own.values[round] ?? 0) / value);
      const against = { side, value: median(values), ratio: median(ratios), ratios };
      this.results.push({ ...result, ...goals[side], against });
    }
  }

  close(): Promise<void> {
    return this.#closers.close();
  }
}
