import { create } from "@bufbuild/protobuf";
import { NodeNameSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { EventSchema } from "../../../gen/muster/v1/event_pb.js";
import { type Explanation, ExplanationSchema, HoldKind } from "../../../gen/muster/v1/explanation_pb.js";
import type { JobSubmitted } from "../../../gen/muster/v1/job_events_pb.js";
import type { Queue } from "../../../gen/muster/v1/queue_pb.js";
import type { JobSpec } from "../../../gen/muster/v1/spec_pb.js";
import type { Room } from "../../capacity/placer.js";
import { add, subtract, type Tally } from "../../capacity/resources.js";
import { type Node, nodeKey } from "../../capacity/state.js";
import type { Context } from "../../decision.js";
import { isOpen } from "../../jobs/dependencies.js";
import { newQueue } from "../../jobs/evolve-queues.js";
import { requireQueue } from "../../jobs/queues.js";
import { type Shape, shapeOf } from "../../jobs/shape.js";
import { findGang, type QueueState } from "../../jobs/state.js";
import { type Submission, submitJobs } from "../../jobs/submit.js";
import { plural } from "../../text.js";
import { needsOf } from "../scheduling/claims.js";
import { mightEvict, planEviction } from "../scheduling/eviction.js";
import { memoryOf } from "../scheduling/memory.js";
import { type Unit, unitOfShapes } from "../scheduling/unit.js";
import type { State } from "../state.js";
import { assess, type Hold } from "./assess.js";
import { arrayLimit, incompleteGang } from "./explain.js";

interface Entrant {
  readonly id: string;
  readonly job: JobSubmitted;
  readonly spec: JobSpec;
  readonly shape: Shape;
}

const LACK_OF_ROOM = [HoldKind.NO_ROOM, HoldKind.ROOM_CLAIMED, HoldKind.FAIR_SHARE];

/** Places units one after another, on paper. */
class DryRun {
  readonly #queues = new Map<string, QueueState>();
  readonly #taken = new Map<Node, Tally>();
  readonly #arrays = new Map<string, number>();
  /** Once a job would wait, so would those like it. */
  readonly #waits = new Map<string, Explanation>();
  #hasPreempted = false;

  constructor(
    private readonly state: State,
    private readonly nowMs: number,
    private readonly configs: readonly Queue[],
  ) {}

  explain(members: readonly [Entrant, ...Entrant[]]): Explanation[] {
    const [{ job, spec, shape }, ...others] = members;
    const queue = this.#queue(job.queue);
    const shapes = others.map((member) => member.shape);
    const unit = unitOfShapes(this.state.jobs, queue, shape, shapes, spec.gang?.uniformityLabel ?? "");
    const holds = this.#ownHolds(members);
    const likeness = JSON.stringify([
      job.queue,
      job.priority,
      holds,
      members.map((member) => member.shape.key),
    ]);
    const known = this.#waits.get(likeness);
    if (known) return members.map(() => known);

    const place = { priority: job.priority, sequence: Number.POSITIVE_INFINITY };
    const { explanation, nodes } = assess(
      this.state,
      { unit, place, heap: undefined, holds },
      this.nowMs,
      this.#less,
    );
    if (!nodes) {
      const hadPreempted = this.#hasPreempted;
      explanation.summary = this.#whyNotNow(unit, explanation.holds);
      if (hadPreempted === this.#hasPreempted) this.#waits.set(likeness, explanation);
      return members.map(() => explanation);
    }
    this.#take(unit, nodes, spec);
    return members.map((member) => {
      const placement = nodes
        .splice(0, member.shape.demands.length)
        .map(({ cluster, name }) => create(NodeNameSchema, { cluster, name }));
      return {
        ...explanation,
        placement,
        summary: `It would start now on ${[...new Set(placement.map(nodeKey))].join(", ")}.`,
      };
    });
  }

  #whyNotNow(unit: Unit, holds: readonly Hold[]): string {
    const { claims, finder } = memoryOf(this.state);
    const reason = holds[0]?.message;
    if (!holds.every(({ kind }) => LACK_OF_ROOM.includes(kind)) || !mightEvict(this.state, claims, unit))
      return `It would wait: ${reason}.`;
    // Evictions are planned on the real nodes, which know nothing of what this dry run has done on paper.
    if (this.#hasPreempted || this.#taken.size > 0) return `It would wait, unless it can preempt: ${reason}.`;
    const eviction = planEviction(this.state, claims, unit, finder.nodes, this.nowMs);
    if (!eviction?.victims.size) return `It would wait: ${reason}.`;
    this.#hasPreempted = true;
    const nodes = [...eviction.needs.keys()].map(nodeKey).join(", ");
    return `It would preempt ${plural(eviction.victims.size, "job")}, and then start on ${nodes}.`;
  }

  readonly #less =
    (room: Room): Room =>
    (node) => {
      const taken = this.#taken.get(node);
      if (!taken) return room(node);
      const left = new Map(room(node));
      subtract(left, taken);
      return left;
    };

  /** A copy that can be charged. */
  #queue(name: string): QueueState {
    const config = this.configs.find((each) => each.name === name);
    const real = config
      ? { ...(this.state.jobs.queues.get(name) ?? newQueue(config)), config }
      : requireQueue(this.state.jobs, name);
    const copy = this.#queues.get(name) ?? {
      ...real,
      held: new Map(real.held),
      heldByClass: structuredClone(real.heldByClass),
    };
    this.#queues.set(name, copy);
    return copy;
  }

  #take(unit: Unit, nodes: readonly Node[], { array }: JobSpec): void {
    const charge = <Key>(tallies: Map<Key, Tally>, key: Key, amount: Unit["total"]): void => {
      const tally = tallies.get(key) ?? new Map();
      add(tally, amount);
      tallies.set(key, tally);
    };
    for (const [node, need] of needsOf(unit, nodes)) charge(this.#taken, node, need);
    add(unit.queue.held, unit.total);
    charge(unit.queue.heldByClass, unit.shape.priorityClass, unit.total);
    if (array) this.#arrays.set(array.id, (this.#arrays.get(array.id) ?? 0) + 1);
  }

  #ownHolds(members: readonly [Entrant, ...Entrant[]]): Hold[] {
    const { jobs } = this.state;
    const [{ job, spec }] = members;
    const { gang, array } = spec;
    const holds: Hold[] = [];
    if (members.some((member) => member.spec.after.some((each) => isOpen(jobs, each)))) {
      holds.push({ kind: HoldKind.DEPENDENCY, message: "the jobs that it depends on must succeed first" });
    }
    const present =
      members.length + (findGang(this.#queue(job.queue), job.owner, gang?.id ?? "")?.members.length ?? 0);
    if (gang && present < gang.size) holds.push(incompleteGang(gang.id, present, gang.size));
    if (array?.maxRunning && (this.#arrays.get(array.id) ?? 0) >= array.maxRunning)
      holds.push(arrayLimit(array.maxRunning));
    return holds;
  }
}

/** Refuses what `submitJobs` refuses. Otherwise says, for each job, where it would start or why it would wait. */
export function planJobs(state: State, context: Context, submission: Submission): Explanation[] {
  const { events, result } = submitJobs(state.jobs, context, submission);
  const explanations = new Map<string, Explanation | undefined>();
  const units = new Map<string, [Entrant, ...Entrant[]]>();
  const shapes = new Map<string, Shape>();
  for (const { area } of events.map((draft) => create(EventSchema, draft))) {
    if (area.case !== "jobs") continue;
    const { jobId: id, kind } = area.value;
    if (kind.case === "jobEnded") {
      explanations.set(
        id,
        create(ExplanationSchema, { summary: `It would be cancelled: ${kind.value.failure?.message}.` }),
      );
      units.delete(id);
    }
    if (kind.case !== "jobSubmitted" || !kind.value.spec) continue;
    const { spec, queue } = kind.value;
    const entrant = { id, job: kind.value, spec, shape: shapeOf(shapes, spec, kind.value) };
    shapes.set(entrant.shape.key, entrant.shape);
    const key = spec.gang && spec.gang.size > 1 ? JSON.stringify([queue, spec.gang.id]) : id;
    if (!units.get(key)?.push(entrant)) units.set(key, [entrant]);
  }
  const dryRun = new DryRun(state, context.nowMs, submission.queues ?? []);
  for (const members of [...units.values()].sort(([a], [b]) => a.job.priority - b.job.priority)) {
    const planned = dryRun.explain(members);
    for (const [index, { id }] of members.entries())
      explanations.set(id, explanations.get(id) ?? planned[index]);
  }
  return result.map(
    ({ jobId, duplicate }) =>
      (duplicate ? undefined : explanations.get(jobId)) ??
      create(ExplanationSchema, { summary: "It would not be stored: an earlier job has its client id." }),
  );
}
