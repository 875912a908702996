// The real deciders, reactions and scheduler, on a simulated clock.
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { ADMIN, type Caller, SYSTEM } from "../../access/caller.js";
import { capacityEvent } from "../../capacity/decide.js";
import { add, type Resources, type Tally } from "../../capacity/resources.js";
import type { Context, Draft } from "../../decision.js";
import { jobEvent, queueEvent } from "../../jobs/events.js";
import { foundingEvents, putQueue } from "../../jobs/queues.js";
import type { Job, Run } from "../../jobs/state.js";
import { submitJobs } from "../../jobs/submit.js";
import { Refusal } from "../../refusal.js";
import { bisect } from "../../sorted.js";
import { applyDrafts } from "../apply.js";
import { CHORES } from "../follow-ups.js";
import { createState } from "../state.js";
import type { LoggedJob, Omissions, Workload } from "./workload.js";

/** A job that ran to its end. */
export interface Outcome {
  readonly logged: LoggedJob;
  /** Of its last run. */
  readonly startMs: number;
  /** Cut at its time limit. */
  readonly runMs: number;
  readonly held: Resources;
}

export interface Result {
  /** In the order of submission. */
  readonly outcomes: readonly Outcome[];
  readonly capacity: Resources;
  readonly preemptions: number;
}

interface Ending extends Outcome {
  readonly job: Job;
  readonly run: Run;
}

/** The next is last. */
const byEnd = (a: Ending, b: Ending): number => b.startMs + b.runMs - (a.startMs + a.runMs);

class Simulation {
  readonly state = createState();
  readonly endings: Ending[] = [];
  readonly outcomes = new Map<LoggedJob, Outcome>();
  preemptions = 0;
  nowMs = 0;
  readonly #logged = new Map<string, LoggedJob>();
  #ids = 0;

  constructor(private readonly omissions: Omissions) {}

  #contextFor(caller: Caller, newId = (): string => `run-${++this.#ids}`): Context {
    return { nowMs: this.nowMs, caller, newId, earlier: () => undefined };
  }

  /** Plays the agents' part: a pod starts when it is leased, and exits when it is asked to. */
  apply(drafts: readonly Draft[]): void {
    for (const { area } of applyDrafts(this.state, drafts, this.#contextFor(SYSTEM))) {
      const job = area.case === "jobs" ? this.state.jobs.byId.get(area.value.jobId) : undefined;
      if (!job?.run) continue;
      if (area.value?.kind.case === "runLeased") this.#start(job, job.run);
      if (area.value?.kind.case !== "runStopRequested") continue;
      this.preemptions++;
      this.#exit(job, job.run, Cause.CANCELLED);
    }
  }

  #start(job: Job, run: Run): void {
    const logged = this.#logged.get(job.id) as LoggedJob;
    const limits = job.shape.demands.map(({ deadlineSeconds }) => deadlineSeconds * 1000 || Infinity);
    const held: Tally = new Map();
    for (const { requests } of run.pods) add(held, requests);
    const ending = { logged, job, run, held, startMs: this.nowMs, runMs: Math.min(logged.runMs, ...limits) };
    this.endings.splice(bisect(this.endings, ending, byEnd), 0, ending);
  }

  #exit({ id }: Job, run: Run, cause: Cause): void {
    this.apply(
      run.pods.map(({ pod }) =>
        jobEvent(id, { case: "podExited", value: { runId: run.id, pod, exit: { cause } } }),
      ),
    );
  }

  end({ job, run, ...outcome }: Ending): void {
    if (job.run !== run) return;
    this.outcomes.set(outcome.logged, outcome);
    this.#exit(job, run, Cause.UNSPECIFIED);
  }

  /** Returns whether the job was admitted. */
  submit(logged: LoggedJob): boolean {
    // A log may hold several runs under one number.
    const id = this.#logged.has(logged.id) ? `${logged.id}/${++this.#ids}` : logged.id;
    let events: readonly Draft[];
    try {
      const context = this.#contextFor({ ...ADMIN, user: logged.owner }, () => id);
      ({ events } = submitJobs(this.state.jobs, context, { jobs: [logged.job] }));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.omissions.add(`refused (${error.problem.replace(/, (and|not) .*/, "")})`);
      return false;
    }
    this.#logged.set(id, logged);
    this.apply(events);
    return true;
  }

  schedule(): void {
    const context = this.#contextFor(SYSTEM);
    for (const chore of CHORES) for (const drafts of chore(this.state, context)) this.apply(drafts);
  }
}

/** Yields how many jobs have been submitted, after each moment at which something happens. */
export function* simulate(
  { jobs, nodes, queues, classes }: Workload,
  omissions: Omissions,
): Generator<number, Result> {
  const simulation = new Simulation(omissions);
  const { state, endings } = simulation;
  simulation.apply(foundingEvents());
  for (const [index, queue] of queues.entries())
    simulation.apply(putQueue(state.jobs, ADMIN, queue, `queues[${index}]`));
  simulation.apply(classes.map((value) => queueEvent({ case: "priorityClassSet", value })));
  simulation.apply(
    nodes.map(({ cluster, spec: node }) =>
      capacityEvent({ case: "nodeReported", value: { cluster, node, agentId: "agent" } }),
    ),
  );

  const arrivals = jobs.toSorted((a, b) => a.submitMs - b.submitMs);
  const admitted: LoggedJob[] = [];
  const nextEndMs = (): number => (endings.at(-1)?.startMs ?? Infinity) + (endings.at(-1)?.runMs ?? 0);
  for (let next = 0; next < arrivals.length || endings.length > 0; ) {
    simulation.nowMs = Math.min(arrivals[next]?.submitMs ?? Infinity, nextEndMs());
    while (nextEndMs() <= simulation.nowMs) simulation.end(endings.pop() as Ending);
    for (let job = arrivals[next]; job && job.submitMs <= simulation.nowMs; job = arrivals[++next])
      if (simulation.submit(job)) admitted.push(job);
    simulation.schedule();
    yield next;
  }
  const outcomes = admitted.flatMap((job) => simulation.outcomes.get(job) ?? []);
  const stuck = state.jobs.byId.size;
  if (stuck > 0) omissions.set("that could never start on these nodes, in these queues", stuck);
  const dropped = admitted.length - outcomes.length - stuck;
  if (dropped > 0) omissions.set("preempted and not queued again", dropped);
  return { outcomes, capacity: state.capacity.total, preemptions: simulation.preemptions };
}
