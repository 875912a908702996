import { record } from "../../domain/decision.js";
import { kindOf } from "../../domain/entry.js";
import { STEP_BULK } from "../../domain/jobs/bulk.js";
import { Random, type SimulatedArea } from "../../domain/workflows/testing/area.js";
import { AREAS } from "../../domain/workflows/testing/areas.js";
import { LAB } from "../../domain/workflows/testing/random-lab.js";
import { encodeData } from "../../infra/engine/snapshots/codec.js";
import { Broker } from "./broker.js";
import { Clients } from "./clients.js";
import { Clock } from "./clock.js";
import { Group } from "./group.js";
import { PayloadShelf } from "./payloads.js";
import { differenceOf } from "./same-data.js";
import { EPOCH_MS, MAX_SKEW_MS, Server, type Setting } from "./server.js";
import { Truth } from "./truth.js";
import { Weather } from "./weather.js";

// Reads are paced by real time, which would give one seed two logs.
performance.now = () => 0;

const CALM_PATIENCE_MS = 300_000;
const LONGEST_FAULT_MS = 1_500;
const HOUR_MS = 3_600_000;
const YEAR_MS = 8_760 * HOUR_MS;

// Three jobs are staged, as some thousands are in the product.
Object.assign(STEP_BULK, { whole: 300, staging: 300, admitting: 1 });

export interface Outcome {
  /** That of the log's last batch. The same seed gives the same. */
  readonly hash: string;
  readonly counts: Readonly<Record<string, number>>;
  readonly records: readonly Uint8Array[];
  readonly kinds: ReadonlySet<string>;
}

/** Three servers and their clients in a storm of faults, then a calm in which all work must get done. */
class Simulation {
  readonly #truth: Truth;
  readonly #setting: Setting;
  readonly #servers: readonly Server[];
  readonly #clients: Clients;
  #failure: { readonly error: unknown } | undefined;
  #faults = 0;
  #isOver = false;

  constructor(seed: number) {
    const [random, clock] = [new Random(seed), new Clock()];
    const weather = new Weather(random);
    const broker = new Broker(clock, weather, (offset, bytes) => this.#truth.take(offset, bytes));
    const fail = (error: unknown): void => {
      this.#failure ??= { error };
    };
    const shelf = random.chance(0.3) ? new PayloadShelf(fail) : undefined;
    this.#truth = new Truth(shelf);
    this.#setting = { random, clock, weather, broker, group: new Group(clock, weather, random), shelf, fail };
    this.#servers = ["a", "b", "c"].map((address) => new Server(address, this.#setting));
    this.#clients = new Clients(this.#setting, this.#servers, this.#truth);
  }

  async run(): Promise<Outcome> {
    const { clock, random, fail } = this.#setting;
    const stormMs = random.chance(0.02) ? 15_000 : 3_000;
    for (const server of this.#servers) server.start();
    this.#watch().catch(fail);
    this.#storm(stormMs)
      .then(() => this.#calm())
      .then(() => this.#loseData())
      .catch(fail);
    clock.after(stormMs + CALM_PATIENCE_MS, () => fail(new Error("no progress in the calm")));
    try {
      await clock.runUntil(() => this.#isOver || this.#failure !== undefined);
    } finally {
      for (const server of this.#servers) server.close();
    }
    if (this.#failure) throw this.#failure.error;
    const { replica, entries, elections, skipped, audit } = this.#truth;
    const { acknowledged } = this.#clients;
    const counts = { events: entries.length, acknowledged, faults: this.#faults, elections, skipped };
    return {
      hash: replica.head.hash,
      counts: { ...counts, ...audit.seen, ...this.#setting.shelf?.counts },
      records: this.#truth.records,
      kinds: new Set(entries.map(({ event }) => kindOf(event))),
    };
  }

  async #watch(): Promise<void> {
    for (;;) await this.#clients.watch();
  }

  async #storm(stormMs: number): Promise<void> {
    const { clock, random, weather, shelf } = this.#setting;
    const clients = this.#clients;
    // Each seed favours some areas, and so goes deeper into them than an even mix would.
    const areas = AREAS.flatMap((area): SimulatedArea[] => Array(random.pick([1, 1, 4, 16])).fill(area));
    const repeat = async (pauseMs: number, work: () => unknown): Promise<void> => {
      for (await clock.sleep(random.int(pauseMs)); !weather.isCalm; await clock.sleep(random.int(pauseMs)))
        await work();
    };
    clock.after(stormMs, () => {
      weather.isCalm = true;
    });
    await Promise.all([
      repeat(300, () => clients.commands(areas, 1 + random.int(16))),
      repeat(300, () => clients.commands(areas, 1 + random.int(4))),
      // Seeds with payloads have enough to do, and the lab needs many steps before its scheduling is hard.
      shelf && repeat(200, () => clients.usePayload()),
      shelf && repeat(600, () => clients.usePayload()),
      !shelf && random.chance(0.5) && repeat(200, () => clients.commands([LAB], 1 + random.int(8))),
      repeat(800, () => clients.submitOnce()),
      random.chance(0.3) && repeat(1_500, () => clients.submitInSteps()),
      repeat(400, () => clients.read()),
      repeat(1_500, () => this.#takeSnapshot()),
      repeat(1_500, () => this.#strike()),
    ]);
  }

  #takeSnapshot(): void {
    (this.#setting.random.pick(this.#servers) as Server).snapshot = encodeData(this.#truth.replica);
  }

  #strike(): void {
    const { random, clock, group, broker } = this.#setting;
    const writer = this.#servers.find(({ core }) => core?.engine.isWriter);
    const server = (random.chance(0.6) && writer) || (random.pick(this.#servers) as Server);
    const { life, core } = server;
    const forMs = random.int(LONGEST_FAULT_MS);
    const kill = (): void => {
      if (life.isDead) return;
      server.kill();
      clock.after(forMs, () => server.start({ withoutReadModels: random.chance(0.15) }));
    };
    const faults = [
      kill,
      () => core?.engine.close().then(kill),
      () => Object.assign(life, { frozenUntilMs: clock.nowMs + forMs }),
      () => group.cutOff(life, clock.nowMs + forMs),
      () => {
        // A server that is starting has no earlier reading to doubt the clock by.
        if (core) server.stepMs = random.pick([YEAR_MS, -YEAR_MS, HOUR_MS, -HOUR_MS]) as number;
        clock.after(forMs, () => Object.assign(server, { stepMs: 0 }));
      },
      () => Object.assign(broker, { downUntilMs: clock.nowMs + forMs / 2 }),
    ];
    if (!life.isRunning) return;
    this.#faults++;
    void random.pick(faults)?.();
  }

  async #calm(): Promise<void> {
    const { clock, shelf } = this.#setting;
    await this.#clients.submitOnce();
    // Once no job needs them, all payloads must go.
    for (; shelf && !shelf.isEmpty; await clock.sleep(500)) await this.#clients.cancelPayloadJobs();
    while (!(await this.#finishSome()));
    while (this.#truth.replica.state.jobs.staged.size > 0) await clock.sleep(200);
    this.#clients.checkAllOrNothing();
    while (!(await this.#serversAgree())) await clock.sleep(200);
    while (this.#clients.watched < this.#truth.entries.length) await clock.sleep(200);
    const leadMs = this.#truth.replica.timeMs - EPOCH_MS - clock.nowMs;
    if (leadMs > MAX_SKEW_MS) throw new Error(`the log's time is ${leadMs} ms ahead`);
  }

  /** Every server has seen what the log now loses, so each must stop, and none may write. */
  async #loseData(): Promise<void> {
    const { clock, random, broker, fail } = this.#setting;
    const { offset } = this.#truth.replica.head;
    while (!(await this.#serversAgree())) await clock.sleep(200);
    broker.downUntilMs = clock.nowMs + random.int(LONGEST_FAULT_MS);
    broker.loseAllBut(random.int(offset));
    if (random.chance(0.5)) this.#clients.submitOnce().catch(fail);
    while (!this.#servers.every(({ failure }) => failure)) await clock.sleep(200);
    for (const { failure } of this.#servers)
      if (!/^LogDamaged: .*position \d+/.test(`${failure}`)) throw failure;
    this.#isOver = true;
  }

  /** Returns whether no area has work left. */
  async #finishSome(): Promise<boolean> {
    const answers = await Promise.all(
      AREAS.map((area) =>
        this.#clients.decide((state, context) => {
          const decision = area.finish?.(state, context);
          return { ...(decision ?? record([])), result: decision === undefined };
        }),
      ),
    );
    return answers.every((answer) => answer === true);
  }

  /** The writer's state, and those built from a snapshot and the log after it, must be that of a full replay. */
  async #serversAgree(): Promise<boolean> {
    const { replica } = this.#truth;
    const { position } = replica.head;
    const differences = await Promise.all(
      this.#servers.map(({ core }) => {
        const compared = core?.engine.read((state) => differenceOf(state, replica.state)).catch(() => null);
        return Promise.race([compared ?? null, this.#setting.clock.sleep(500).then(() => null)]);
      }),
    );
    if (differences.includes(null) || replica.head.position !== position) return false;
    const difference = differences.find(Boolean);
    if (difference) throw new Error(`a server's state is not that of a full replay: ${difference}`);
    return true;
  }
}

/** Rejects with the first promise that was broken. */
export function simulate(seed: number): Promise<Outcome> {
  return new Simulation(seed).run();
}
