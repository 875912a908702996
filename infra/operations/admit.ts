import { setTimeout as sleep } from "node:timers/promises";
import type { Caller } from "../../domain/access/caller.js";
import { type Context, record } from "../../domain/decision.js";
import { admitAtOnce } from "../../domain/jobs/admission.js";
import { type HasSpec, STEP_BULK, stepEnd } from "../../domain/jobs/bulk.js";
import { Clash, isArriving, type Whereabouts } from "../../domain/jobs/claims.js";
import { dropSubmission, stageSubmission } from "../../domain/jobs/staging.js";
import type { Jobs } from "../../domain/jobs/state.js";
import type { Vetting } from "../../domain/jobs/vetting.js";
import { Refusal } from "../../domain/refusal.js";
import type { State } from "../../domain/workflows/state.js";
import type { Core } from "../engine/core.js";

const MAX_CLASHES = 20;
const DROP_AGAIN_MS = 100;

/** A submit or retry. */
export interface Application<Result> {
  readonly jobs: readonly HasSpec[];
  /** The ids of the jobs that are retried. */
  readonly returning?: ReadonlySet<string>;
  vet(state: State, context: Context): Vetting<Result>;
}

/** `isStaging` must be such that more events follow for as long as it holds. */
async function waitWhile({ engine, projected }: Core, isStaging: (jobs: Jobs) => boolean): Promise<void> {
  for (;;) {
    const seen = projected.value;
    if (!(await engine.read(({ jobs }) => isStaging(jobs)))) return;
    await projected.reach(seen + 1);
  }
}

/** For a command on a job set, or a look at one, which must not take half a submission for the whole. */
export function untilArrived(core: Core, where: Whereabouts): Promise<void> {
  return waitWhile(core, (jobs) => isArriving(jobs, where));
}

/** Starts the command again once the staged submission that it has met is out of its way. */
export async function despiteClashes<Result>(core: Core, command: () => Promise<Result>): Promise<Result> {
  for (let clashes = 0; ; clashes++) {
    try {
      return await command();
    } catch (error) {
      if (!(error instanceof Clash) || clashes === MAX_CLASHES) throw error;
      await waitWhile(core, ({ staged }) => staged.has(error.submissionId));
    }
  }
}

async function admitInSteps<Result>(
  core: Core,
  caller: Caller,
  { vet }: Application<Result>,
): Promise<Result> {
  const { engine, projected } = core;
  const { id, begun, steps } = await engine.execute(caller, (state, context) => {
    const id = context.newId();
    const steps = stageSubmission(state.jobs, context, id, vet(state, context), STEP_BULK.staging);
    return { events: [], result: { id, begun: state, steps } };
  });
  const drop = (): Promise<unknown> =>
    engine
      .execute(caller, ({ jobs }) => record(dropSubmission(jobs, id)))
      .catch(() => engine.isWriter && sleep(DROP_AGAIN_MS).then(drop));
  for (;;) {
    const before = engine.position;
    try {
      const end = await engine.execute(caller, (state) => {
        if (state !== begun) throw new Refusal("unavailable", "the log's writer has changed; try again");
        const { done, value } = steps.next();
        return done ? { events: value.events, result: value } : { events: value, result: undefined };
      });
      if (end) return waitWhile(core, ({ staged }) => staged.has(id)).then(() => end.result);
      // Others' queries wait for the read models, which must not fall many steps behind.
      await projected.reach(before);
    } catch (error) {
      await drop();
      throw error;
    }
  }
}

/** Stores all of the jobs or none of them, also if the server dies meanwhile. */
export function admit<Result>(core: Core, caller: Caller, application: Application<Result>): Promise<Result> {
  const { jobs, vet, returning } = application;
  if (stepEnd(jobs, 0, STEP_BULK.whole) < jobs.length)
    return despiteClashes(core, () => admitInSteps(core, caller, application));
  return despiteClashes(core, () =>
    core.engine.execute(caller, (state, context) =>
      admitAtOnce(state.jobs, vet(state, context), context.failedDependencies(returning)),
    ),
  );
}
