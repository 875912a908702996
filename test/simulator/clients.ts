import { cancel, steer } from "../../domain/jobs/steer.js";
import { Refusal } from "../../domain/refusal.js";
import type { SimulatedArea } from "../../domain/workflows/testing/area.js";
import { ADMIN, newJob } from "../../domain/workflows/testing/world.js";
import type { NewJob } from "../../gen/muster/v1/job_service_pb.js";
import type { Core } from "../../infra/engine/core.js";
import type { Decide } from "../../infra/engine/term.js";
import { submitWithPayloads } from "../../infra/operations/payloads.js";
import { retry } from "../../infra/operations/retry.js";
import { submit } from "../../infra/operations/submit.js";
import { tail } from "../../infra/operations/tail.js";
import { expectThat } from "./expect.js";
import { PAYLOADS } from "./payloads.js";
import type { Server, Setting, SimulatedCell } from "./server.js";
import type { Truth } from "./truth.js";

const TIMEOUT_MS = 700;
const PAYLOAD_JOBS = "with-payloads";

/** The call was lost, timed out or found the server unavailable, so it may or may not have had its effect. */
export const UNKNOWN = Symbol("unknown");

/** Calls the servers over the bad network, and checks each answer against the log as the answer leaves. */
export class Clients {
  acknowledged = 0;
  /** How many of the log's events the watch has been given. */
  watched = 0;
  #requests = 0;
  /** The client ids of each request that was large enough to be staged. */
  readonly #staged: string[][] = [];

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
    const job = newJob({ clientId: `once-${++this.#requests}` });
    while ((await this.#submit([job])) === UNKNOWN) await this.setting.clock.sleep(200);
  }

  /** So many jobs that they are staged. It may give up, and leave the next writer to finish. */
  async submitInSteps(): Promise<void> {
    const clientIds = [1, 2, 3].map(() => `staged-${++this.#requests}`);
    this.#staged.push(clientIds);
    const jobs = clientIds.map((clientId) => newJob({ clientId, spec: { cluster: "none" } }));
    while ((await this.#submit(jobs)) === UNKNOWN && this.setting.random.chance(0.5));
  }

  /** Call while nothing is staged. */
  checkAllOrNothing(): void {
    for (const clientIds of this.#staged) {
      const stored = clientIds.filter((id) => this.truth.jobIds.has(id)).length;
      expectThat(stored === 0 || stored === clientIds.length, `the log has a part of ${clientIds}`);
    }
  }

  #submit(jobs: NewJob[]): Promise<unknown> {
    return this.#call(true, async (core) => {
      const answers = await submit(core, ADMIN, { jobs }).catch(unlessUnavailable([]));
      for (const [index, { jobId }] of answers.entries()) {
        const stored = this.truth.jobIds.get(jobs[index].clientId);
        expectThat(jobId === stored, `acknowledged job ${jobId}, but the log has ${stored}`);
      }
    });
  }

  /** Stores a payload, submits or retries a job with it, and mostly cancels the job. Any step may fail. */
  async usePayload(): Promise<void> {
    const { random, clock } = this.setting;
    const { ref, bytes } = random.pick(PAYLOADS);
    const isCutShort = random.chance(0.1);
    async function* pieces() {
      yield bytes.subarray(0, -1);
      if (isCutShort) throw new Refusal("unavailable", "the client has gone");
      yield bytes.subarray(-1);
    }
    const jobs = [...(random.chance(0.2) ? [[], []] : []), [ref]].map((payloads) =>
      newJob({ jobSet: PAYLOAD_JOBS, spec: { cluster: "none", payloads } }),
    );
    const selector = { queue: "default", jobSet: PAYLOAD_JOBS };
    const isFound =
      random.chance(0.5) && (await this.#call(true, (cell) => cell.payloads.find(ADMIN.user, ref.id)));
    if (isFound !== true && random.chance(0.8))
      await this.#call(true, (cell) => cell.payloads.put(ADMIN.user, ref.id, pieces()));
    const retries = random.chance(0.1);
    await this.#call(true, (cell) =>
      retries ? retry(cell, ADMIN, { selector }) : submitWithPayloads(cell, ADMIN, { jobs }),
    );
    await clock.sleep(random.int(200));
    if (random.chance(0.8)) await this.cancelPayloadJobs();
  }

  cancelPayloadJobs(): Promise<unknown> {
    return this.decide(({ jobs }) => {
      const ids = [...(jobs.queues.get("default").sets.get(PAYLOAD_JOBS)?.jobs ?? [])].map(({ id }) => id);
      return steer(jobs, ADMIN, ids, cancel(""));
    });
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
    handle: (core: SimulatedCell) => Promise<Result>,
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
