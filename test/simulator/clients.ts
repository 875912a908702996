import { Refusal } from "../../domain/refusal.js";
import type { SimulatedArea } from "../../domain/workflows/testing/area.js";
import { ADMIN, newJob } from "../../domain/workflows/testing/world.js";
import type { Core } from "../../infra/engine/core.js";
import type { Decide } from "../../infra/engine/term.js";
import { submit } from "../../infra/operations/submit.js";
import { tail } from "../../infra/operations/tail.js";
import type { Server, Setting } from "./server.js";
import type { Truth } from "./truth.js";

const TIMEOUT_MS = 700;

/** The call was lost, timed out or found the server unavailable, so it may or may not have had its effect. */
export const UNKNOWN = Symbol("unknown");

function expectThat(holds: boolean, broken: string): void {
  if (!holds) throw new Error(broken);
}

/** Calls the servers over the bad network, and checks each answer against the log as the answer leaves. */
export class Clients {
  acknowledged = 0;
  /** How many of the log's events the watch has been given. */
  watched = 0;
  #requests = 0;

  constructor(
    private readonly setting: Setting,
    private readonly servers: readonly Server[],
    private readonly truth: Truth,
  ) {}

  /** Several at once, so that they share batches. */
  commands(areas: readonly SimulatedArea[], count: number): Promise<unknown> {
    const { random } = this.setting;
    const one = (core: Core): Promise<unknown> =>
      this.#execute(core, (state, context) =>
        (random.pick(areas) as SimulatedArea).command(state, context, random),
      );
    return this.#call(true, (core) => Promise.all(Array.from({ length: count }, () => one(core))));
  }

  decide<Result>(decide: Decide<Result>): Promise<Result | undefined | typeof UNKNOWN> {
    return this.#call(true, (core) => this.#execute(core, decide));
  }

  /** Sends one job again and again until it is acknowledged. */
  async submitOnce(): Promise<void> {
    const clientId = `once-${++this.#requests}`;
    const attempt = async (core: Core): Promise<void> => {
      const [answer] = await submit(core, ADMIN, { jobs: [newJob({ clientId })] }).catch(
        unlessUnavailable([]),
      );
      const stored = this.truth.jobIds.get(clientId);
      expectThat(
        !answer || answer.jobId === stored,
        `acknowledged job ${answer?.jobId}, but the log has ${stored}`,
      );
    };
    while ((await this.#call(true, attempt)) === UNKNOWN) await this.setting.clock.sleep(200);
  }

  read(): Promise<unknown> {
    const { replica } = this.truth;
    const [position, submissions] = [replica.head.position, replica.state.jobs.submissions];
    return this.#call(false, async ({ engine, query }) => {
      const [seenPosition, seen] = await Promise.all([
        query((views) => views.position()),
        engine.read(({ jobs }) => jobs.submissions),
      ]);
      expectThat(seenPosition >= position && seen >= submissions, "a read was stale");
      const isDurable = seenPosition <= replica.head.position && seen <= replica.state.jobs.submissions;
      expectThat(isDurable, "a read showed what is not in the log");
    });
  }

  /** Follows the log on one server for a while, from where the last one left off. */
  async watch(): Promise<void> {
    const { entries } = this.truth;
    const leaving = new AbortController();
    await this.#call(
      false,
      async (core) => {
        const after = entries[this.watched - 1]?.position ?? 0;
        try {
          for await (const page of tail(core, { filter: {}, after, signal: leaving.signal })) {
            if (leaving.signal.aborted) return;
            for (const { position, event } of page.entries) {
              const due = entries[this.watched++];
              const isSame = position === due?.position && event.requestId === due.event.requestId;
              expectThat(isSame, `a watch was given another event than the log's, at ${position}`);
            }
          }
        } catch (error) {
          if (error !== UNKNOWN) throw error;
        }
      },
      false,
    );
    leaving.abort(UNKNOWN);
  }

  async #execute<Result>({ engine }: Core, decide: Decide<Result>): Promise<Result | undefined> {
    const requestId = `request-${++this.#requests}`;
    let writes = false;
    const result = await engine
      .execute({ ...ADMIN, requestId }, (state, context) => {
        const decision = decide(state, context);
        writes = decision.events.some((draft) => !draft.requestId);
        return decision;
      })
      .catch(unlessUnavailable(undefined));
    expectThat(
      !writes || this.truth.requestIds.has(requestId),
      `acknowledged ${requestId}, which is not in the log`,
    );
    if (writes) this.acknowledged++;
    return result;
  }

  #call<Result>(
    needsWriter: boolean,
    handle: (core: Core) => Promise<Result>,
    mayRepeat = true,
  ): Promise<Result | typeof UNKNOWN> {
    const { random, clock, weather, fail } = this.setting;
    return new Promise((resolve) => {
      const send = (server: Server | undefined, isForwarded: boolean): void => {
        if (!server || weather.brings("loss")) return;
        server.life.after(weather.delayMs(), () => {
          const { core } = server;
          if (!core) return resolve(UNKNOWN);
          if (needsWriter && !core.engine.isWriter && !isForwarded && core.engine.writerAddress)
            return send(
              this.servers.find(({ address }) => address === core.engine.writerAddress),
              true,
            );
          handle(core).then(
            (result) => weather.brings("loss") || resolve(result),
            (error) => (error instanceof Refusal ? resolve(UNKNOWN) : fail(error)),
          );
        });
      };
      clock.after(TIMEOUT_MS, () => resolve(UNKNOWN));
      send(random.pick(this.servers), false);
      if (mayRepeat && weather.brings("duplicate")) send(random.pick(this.servers), false);
    });
  }
}

/** Any other refusal is an answer like another. */
function unlessUnavailable<Value>(value: Value): (error: unknown) => Value {
  return (error) => {
    if (error instanceof Refusal && error.code !== "unavailable") return value;
    throw error;
  };
}
