import { create } from "@bufbuild/protobuf";
import { NodeNameSchema } from "../../../gen/muster/v1/capacity_pb.js";
import {
  type Explanation,
  ExplanationSchema,
  HoldKind,
  HoldSchema,
} from "../../../gen/muster/v1/explanation_pb.js";
import type { Queue } from "../../../gen/muster/v1/queue_pb.js";
import type { JobSpec } from "../../../gen/muster/v1/spec_pb.js";
import type { Caller } from "../../access/caller.js";
import { isAllowed } from "../../access/permissions.js";
import { obstacleTo } from "../../capacity/obstacles.js";
import { nodeKey } from "../../capacity/state.js";
import type { Context } from "../../decision.js";
import { type Account, newAccount } from "../../jobs/accounts.js";
import { weighDependencies } from "../../jobs/admission.js";
import { isOpen } from "../../jobs/dependencies.js";
import { newQueue } from "../../jobs/evolve-queues.js";
import { holdsOf, termsOf } from "../../jobs/holding.js";
import { requireQueue } from "../../jobs/queues.js";
import { compareInClass } from "../../jobs/ready-heaps.js";
import { type Shape, shapeOf } from "../../jobs/shape.js";
import { findGang, type Job, type JobArray, ownedKey, type QueueState } from "../../jobs/state.js";
import { type Submission, vetSubmission } from "../../jobs/submit.js";
import { type Applicant, gangKey } from "../../jobs/vetting.js";
import { plural } from "../../text.js";
import { boardOf } from "../scheduling/board.js";
import { forecast } from "../scheduling/forecast.js";
import { Contender, type Waiting } from "../scheduling/line.js";
import { Paper } from "../scheduling/paper.js";
import { type Step, surveyOf } from "../scheduling/pass.js";
import { type Home, type Unit, unitOfShapes } from "../scheduling/unit.js";
import type { State } from "../state.js";
import { assess, type Hold, standingsOf, withStart } from "./assess.js";
import { incompleteGang } from "./explain.js";

interface Entrant {
  readonly id: string;
  readonly job: Applicant["entrant"];
  readonly spec: JobSpec;
  readonly shape: Shape;
}

/** A job, or a gang of jobs. */
type Entry = readonly [Entrant, ...Entrant[]];

/** Reasons take a look at every node, so only so many unlike jobs get theirs. */
const MAX_ASSESSED = 100;

const MAX_VICTIMS_NAMED = 5;

function victimLines(victims: readonly Job[], caller: Caller): string[] {
  const named = victims
    .filter(({ set, shape }) => isAllowed(caller, set.queue.config, "watch", shape.owner))
    .slice(0, MAX_VICTIMS_NAMED)
    .map(({ id, shape }) => `It would preempt job ${id} of ${shape.owner}, in class ${shape.priorityClass}.`);
  const rest = victims.length - named.length;
  if (rest === 0) return named;
  return [
    ...named,
    named.length > 0 ? `It would preempt ${rest} more.` : "You may not watch what it would preempt.",
  ];
}

/** Submits jobs on paper, and runs the scheduler there. */
class DryRun {
  readonly #paper: Paper;
  readonly #queues = new Map<string, QueueState>();
  readonly #accounts = new Map<QueueState, Account>();
  readonly #arrays = new Map<string, JobArray>();
  /** Those that join the line, by their first job's id. */
  readonly #entries = new Map<string, Entry>();
  /** Those that are alike. */
  readonly #heaps = new Map<string, { unit: Unit; holds: Hold[]; entries: Entry[] }>();
  readonly explanations = new Map<string, Explanation>();

  constructor(
    private readonly state: State,
    private readonly nowMs: number,
    private readonly caller: Caller,
    configs: readonly Queue[],
  ) {
    this.#paper = new Paper(boardOf(state), nowMs);
    for (const config of configs) {
      const queue = state.jobs.queues.get(config.name) ?? newQueue(config);
      this.#queues.set(config.name, queue);
      this.#paper.edit(queue).config = config;
    }
  }

  #homeOf({ job, spec: { array } }: Entrant): Home {
    const queue = this.#queues.get(job.queue) ?? requireQueue(this.state.jobs, job.queue);
    const account = this.#accounts.get(queue) ?? queue.accounts.get(job.owner) ?? newAccount(job.owner);
    this.#accounts.set(queue, account);
    if (!array?.maxRunning) return { queue, account, array: undefined };
    const key = JSON.stringify([job.queue, job.jobSet, array.id]);
    const [id, { maxRunning }] = [ownedKey(job.owner, array.id), array];
    const group = this.#arrays.get(key) ??
      queue.sets.get(job.jobSet)?.arrays.get(id) ?? { id, maxRunning, running: 0, members: 0 };
    this.#arrays.set(key, group);
    return { queue, account, array: group };
  }

  add(entry: Entry): void {
    const [first, ...others] = entry;
    const { job, spec, shape } = first;
    const holds = this.#ownHolds(entry);
    const key =
      others.length > 0
        ? first.id
        : JSON.stringify([job.queue, job.jobSet, spec.array?.id, holds]) + shape.key;
    const shapes = [shape, ...others.map((member) => member.shape)] as const;
    const heap = this.#heaps.get(key) ?? {
      unit: unitOfShapes(this.state.jobs, this.#homeOf(first), shapes, spec.gang?.uniformityLabel ?? ""),
      holds,
      entries: [],
    };
    this.#heaps.set(key, heap);
    heap.entries.push(entry);
    this.#entries.set(first.id, entry);
  }

  /** It yields between steps. */
  *run(): Generator<void> {
    const [paper, { nowMs }] = [this.#paper, this];
    const sequences = new Map([...this.#entries.keys()].map((id, index) => [id, 2 ** 52 + index]));
    const waitingOf = ([{ id, job }]: Entry): Waiting => ({
      ...{ id, priority: job.priority, sequence: sequences.get(id) ?? 0 },
      ...{ readyMs: nowMs, failedOn: undefined, kept: undefined },
    });
    for (const { unit, holds, entries } of this.#heaps.values()) {
      if (holds.length > 0) continue;
      paper.edit(unit.account).ready += entries.length;
      paper.enqueue(unit, entries.map(waitingOf).sort(compareInClass));
    }
    for (let step = paper.step(nowMs); step; step = paper.step(nowMs)) {
      if (step.kind === "start" || step.kind === "preempt") this.#tell(step);
      yield;
    }

    yield;
    const pass = surveyOf(paper, nowMs);
    const kept = new Map(
      [...pass.keeps.all, ...pass.keeps.claims.values()].map(({ contender }) => [
        contender.job.id,
        contender,
      ]),
    );
    const waits: [Entry, Explanation][] = [];
    let assessed = 0;
    for (const { unit, holds, entries } of this.#heaps.values()) {
      let shared: Explanation | undefined;
      for (const entry of entries.filter(([{ id }]) => !this.explanations.has(id))) {
        const own = kept.get(entry[0].id);
        if (!own && !shared && assessed++ < MAX_ASSESSED) {
          shared = assess(pass, new Contender(unit, waitingOf(entry)), holds);
          yield;
        }
        waits.push([
          entry,
          own ? assess(pass, own, holds) : (shared ?? create(ExplanationSchema, { holds })),
        ]);
      }
    }
    const starts = waits.length > 0 ? forecast(paper, nowMs) : new Map<string, number>();
    for (const [entry, explanation] of waits) {
      const [hold] = explanation.holds;
      const summary = `It would wait${hold ? `: ${hold.message}` : ""}.`;
      for (const { id } of entry)
        this.explanations.set(id, withStart({ ...explanation, summary }, pass, entry[0].id, starts));
    }
  }

  #tell(step: Extract<Step, { kind: "start" | "preempt" }>): void {
    const { unit, job } = step.contender;
    const standings = standingsOf(this.#paper, unit, this.nowMs);
    const nodes = step.placed.map(({ node: { cluster, name } }) => create(NodeNameSchema, { cluster, name }));
    const entry = this.#entries.get(job.id) ?? [];
    // A gang fails with any of its pods.
    const [obstacle] = entry
      .flatMap(({ spec }) => spec.pods)
      .flatMap((pod, index) => {
        const spec = step.placed[index]?.node.spec;
        return (spec?.executor === "process" && obstacleTo(pod, spec)) || [];
      });
    const details = step.kind === "preempt" ? victimLines(step.victims, this.caller) : [];
    for (const { id, shape } of entry) {
      const own = nodes.splice(0, shape.demands.length);
      const where = [...new Set(own.map(nodeKey))].join(", ");
      if (obstacle) {
        const summary = `It would be placed on ${where}, and could not start: ${obstacle}.`;
        this.explanations.set(id, { ...standings, summary });
        continue;
      }
      if (step.kind === "start") {
        this.explanations.set(id, {
          ...standings,
          placement: own,
          summary: `It would start now on ${where}.`,
        });
        continue;
      }
      const first =
        step.victims.length > 0
          ? `preempt ${plural(step.victims.length, "job")}`
          : "wait for jobs that are being stopped";
      const holds = [create(HoldSchema, { kind: HoldKind.NO_ROOM, message: `it must first ${first}` })];
      this.explanations.set(id, {
        ...standings,
        // The nodes are not counted by their reasons here, and the count alone would say that all have room.
        nodeCount: 0,
        holds,
        details,
        summary: `It would ${first}, and then start on ${where}.`,
      });
    }
  }

  #ownHolds(members: Entry): Hold[] {
    const { jobs } = this.state;
    const [{ job, spec }] = members;
    const { gang } = spec;
    const holds: Hold[] = members
      .flatMap((each) => holdsOf(termsOf(each.job, this.nowMs), job.owner))
      .slice(0, 1);
    if (members.some((member) => member.spec.after.some((each) => isOpen(jobs, each)))) {
      holds.push({ kind: HoldKind.DEPENDENCY, message: "the jobs that it depends on must succeed first" });
    }
    const present =
      members.length +
      (findGang(this.#homeOf(members[0]).queue, job.owner, gang?.id ?? "")?.members.length ?? 0);
    if (gang && present < gang.size) holds.push(incompleteGang(gang.id, present, gang.size));
    return holds;
  }
}

/** The steps of a dry run. They refuse what a submit refuses, or end with where each job would start or why it would wait. */
export function* planJobs(
  state: State,
  context: Context,
  submission: Submission,
): Generator<void, Explanation[]> {
  const vetting = vetSubmission(state.jobs, context, submission);
  const stillborn = new Map<string, Explanation>();
  const entries = new Map<string, [Entrant, ...Entrant[]]>();
  const shapes = new Map<string, Shape>();
  for (const index of submission.jobs.keys()) {
    yield;
    const applicant = vetting.check(index);
    if (!applicant) continue;
    const { id, entrant: job } = applicant;
    const { fate } = weighDependencies(id, job, submission.failedDependencies ?? (() => []));
    const summary = fate && `It would be cancelled: ${fate.failure.message}.`;
    if (summary) stillborn.set(id, create(ExplanationSchema, { summary }));
    const entrant = { id, job, spec: job.spec, shape: shapeOf(shapes, job.spec, job) };
    shapes.set(entrant.shape.key, entrant.shape);
    const key = gangKey(job) || id;
    if (!entries.get(key)?.push(entrant)) entries.set(key, [entrant]);
  }
  const dryRun = new DryRun(state, context.nowMs, context.caller, submission.queues ?? []);
  for (const entry of entries.values()) {
    if (!entry.some(({ id }) => stillborn.has(id))) dryRun.add(entry);
    yield;
  }
  yield* dryRun.run();
  return vetting.conclude(0).result.map(({ jobId, duplicate }) => {
    const summary = duplicate
      ? "It would not be stored: an earlier job has its client id."
      : "It would be cancelled with its gang.";
    const own = duplicate ? undefined : (stillborn.get(jobId) ?? dryRun.explanations.get(jobId));
    return own ?? create(ExplanationSchema, { summary });
  });
}
