import { add, amountOf, GPU, parseResources, type Resources } from "../../domain/capacity/resources.js";
import { nodeKey } from "../../domain/capacity/state.js";
import type { State } from "../../domain/workflows/state.js";
import type { CapacityEvent, NodeSpec } from "../../gen/muster/v1/capacity_pb.js";
import type { Event } from "../../gen/muster/v1/event_pb.js";
import type { JobSubmitted, RunEnded, RunLeased } from "../../gen/muster/v1/job_events_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { Outcome, Requeue } from "../../gen/muster/v1/spec_pb.js";
import { expectThat } from "./expect.js";

interface Pod {
  readonly job: Job;
  readonly node: string;
  readonly held: Resources;
  readonly devices: readonly string[];
}

interface Job extends JobSubmitted {
  readonly id: string;
  readonly requestId: string;
  readonly awaited: readonly { id: string; outcome: Outcome }[];
  pods?: Pod[];
  timeouts: number;
  mayBeAlive: boolean;
}

/**
 * Holds each lease, and each end of a run, to the rules that users rely on. It keeps books of its own from the events,
 * so a fault in `evolve` cannot hide one in a decision.
 */
export class Audit {
  /** How often each situation has come up. */
  readonly seen: Record<string, number> = {};
  readonly #nodes = new Map<string, { spec: NodeSpec; agentId: string }>();
  readonly #heard = new Set<string>();
  /** Keys of drained nodes, and "KEY DEVICE" for what is drained or set aside; DEVICE is empty for a whole node. */
  readonly #out = new Set<string>();
  readonly #jobs = new Map<string, Job>();
  /** For each time that a job has ended, whether it succeeded. */
  readonly #results = new Map<string, boolean[]>();
  readonly #started = new Set<string>();
  readonly #pods = new Set<Pod>();

  /** `state` is that before the event. */
  take({ area, requestId }: Event, state: State): void {
    if (area.case === "writer") this.#heard.clear();
    if (area.case === "capacity") this.#noteCapacity(area.value);
    if (area.case !== "jobs") return;
    const { jobId, kind } = area.value;
    const job = this.#jobs.get(jobId);
    if (kind.case === "jobSubmitted") this.#submit(jobId, kind.value, requestId);
    if (kind.case === "runLeased") this.#lease(job, kind.value, state);
    if (kind.case === "runEnded") this.#endRun(job, kind.value, state);
    if (kind.case === "podStarted") this.#started.add(jobId);
    if (kind.case === "podExited") {
      this.#pods.delete(job.pods[kind.value.pod]);
      job.mayBeAlive ||= kind.value.exit?.unconfirmed === true;
    }
    if (kind.case === "jobEnded") {
      this.#jobs.delete(jobId);
      this.#results.set(jobId, [
        ...(this.#results.get(jobId) ?? []),
        kind.value.state === JobState.SUCCEEDED,
      ]);
    }
  }

  #count(what: string, happened = true): void {
    this.seen[what] = (this.seen[what] ?? 0) + Number(happened);
  }

  #noteCapacity({ kind: { case: kind, value } }: CapacityEvent): void {
    const put = (set: Set<string>, key: string, isIn: unknown) => (isIn ? set.add(key) : set.delete(key));
    if (kind === "nodeReported") {
      this.#nodes.set(`${value.cluster}/${value.node.name}`, { spec: value.node, agentId: value.agentId });
      this.#heard.add(value.agentId);
    }
    if (kind === "nodeRemoved") this.#nodes.delete(nodeKey(value.node));
    if (kind === "nodeDrainSet") put(this.#out, nodeKey(value.node), value.draining);
    if (kind === "outageSet") put(this.#out, `${nodeKey(value.node)} ${value.device}`, value.outage);
    if (kind === "outageSet") this.#count("set aside", value.outage?.untilTime !== undefined);
    if (kind === "agentsHeard")
      for (const { agentId, heard } of value.changes) put(this.#heard, agentId, heard);
  }

  #submit(id: string, submitted: JobSubmitted, requestId: string): void {
    const awaited = submitted.spec.after.flatMap(({ on, outcome }) => {
      if (on.case === "jobId") return { id: on.value, outcome };
      const { queue, name, owner } = on.value;
      return [...this.#jobs.values()]
        .filter((job) => job.queue === queue && job.jobSet === name && job.requestId !== requestId)
        .filter((job) => !owner || job.owner === owner)
        .map((job) => ({ id: job.id, outcome: outcome === Outcome.FAILURE ? Outcome.ANY : outcome }));
    });
    this.#jobs.set(id, { ...submitted, id, requestId, awaited, timeouts: 0, mayBeAlive: false });
  }

  #lease(job: Job, { nodes, holdings, devices }: RunLeased, state: State): void {
    expectThat(!job.pods, `job ${job.id} was leased twice`);
    for (const { id, outcome } of job.awaited) {
      if (outcome === Outcome.START && (this.#started.has(id) || this.#results.has(id))) continue;
      const isMet = (succeeded: boolean) =>
        outcome === Outcome.ANY || succeeded !== (outcome === Outcome.FAILURE);
      expectThat(
        this.#results.get(id)?.some(isMet),
        `job ${job.id} started before its dependency on ${id} was met`,
      );
    }
    job.pods = nodes.map((node, index) => ({
      ...{ job, node: nodeKey(node), devices: devices[index]?.ids ?? [] },
      held: parseResources(holdings[index]?.resources ?? job.spec.pods[index].requests, ""),
    }));
    for (const pod of job.pods) this.#place(pod);
    if (job.spec.reservation === "") this.#checkLimits(job, state);
    this.#count("leases");
    this.#count("dependents started", job.awaited.length > 0);
    const passes = ({ id, kept, shape }) =>
      id !== job.id && kept && shape.demands[0].cluster === job.spec.cluster;
    const isLimited = job.spec.pods.every(({ deadlineSeconds }) => deadlineSeconds > 0);
    this.#count(
      "limited jobs started while room was kept",
      isLimited && [...state.jobs.byId.values()].some(passes),
    );
  }

  #place(pod: Pod): void {
    const { job, node, held, devices } = pod;
    const { spec, agentId } = this.#nodes.get(node);
    const given = `job ${job.id} was given ${node}`;
    // A reservation's script goes to each of its hosts, so that a drain cannot leave a reset unfinished.
    if (!job.jobSet.startsWith("reservation-")) {
      expectThat(this.#heard.has(agentId), `${given}, which is silent`);
      const isOut = spec.unwell || this.#out.has(node) || this.#out.has(`${node} `);
      expectThat(!isOut, `${given}, which is out of service`);
    }
    const good = spec.devices.filter(({ id, fault }) => !fault && !this.#out.has(`${node} ${id}`));
    for (const device of devices) {
      expectThat(
        good.some(({ id }) => id === device),
        `${given} with ${device}, which is sick or drained`,
      );
      const isHeld = [...this.#pods].some((other) => other.node === node && other.devices.includes(device));
      expectThat(!isHeld, `${given} with ${device}, which is held`);
    }
    const wanted = spec.devices.length > 0 ? Number(amountOf(held, GPU) / 1000n) : 0;
    expectThat(new Set(devices).size === wanted, `${given} with ${devices.length} GPUs, and holds ${wanted}`);
    this.#pods.add(pod);
    this.#count("pods given GPUs", wanted > 0);
    this.#count("pods given GPUs beside a bad one", wanted > 0 && good.length < spec.devices.length);
  }

  #checkLimits(job: Job, { jobs }: State): void {
    const { cordoned, amountLimits, userLimits, classLimits } = jobs.queues.get(job.queue).config;
    expectThat(!cordoned, `job ${job.id} started in a cordoned queue`);
    const classOf = ({ spec }: Job) => spec.priorityClass || "default";
    const limits = [
      ["queue", amountLimits, () => true],
      ["owner", userLimits?.amounts, (other: Job) => other.owner === job.owner],
      ["class", classLimits[classOf(job)]?.amounts, (other: Job) => classOf(other) === classOf(job)],
    ] as const;
    for (const [scope, amounts = {}, counts] of limits) {
      for (const [resource, allowed] of parseResources(amounts, "")) {
        if (!job.pods.some(({ held }) => amountOf(held, resource) > 0n)) continue;
        const sum = new Map();
        for (const { job: other, held } of this.#pods)
          if (other.queue === job.queue && counts(other)) add(sum, held);
        expectThat(amountOf(sum, resource) <= allowed, `job ${job.id} took its ${scope} past its limit`);
        this.#count(`${scope} limits reached`, amountOf(sum, resource) === allowed);
      }
    }
  }

  #endRun(job: Job, { failure, requeued }: RunEnded, { jobs }: State): void {
    const { fate, run } = jobs.byId.get(job.id);
    const { requeue, retries, resumes } = job.spec;
    const mayRunTwice = requeue === Requeue.ALWAYS || (retries > 0 && requeue !== Requeue.NEVER);
    expectThat(
      !job.pods.some((pod) => this.#pods.has(pod)),
      `the run of job ${job.id} ended before its pods`,
    );
    expectThat(!(requeued && job.mayBeAlive) || mayRunTwice, `job ${job.id} may now run twice at once`);
    if (failure?.cause === Cause.DEADLINE && !fate && !run.requeue) {
      job.timeouts++;
      expectThat(requeued || job.timeouts > resumes, `job ${job.id} was not resumed`);
      expectThat(!requeued || job.timeouts <= resumes + retries, `job ${job.id} was resumed too often`);
      this.#count("resumes", requeued);
    }
    this.#count("preemptions", failure?.cause === Cause.PREEMPTED);
    this.#count("runs given up on silent nodes", job.mayBeAlive);
    [job.pods, job.mayBeAlive] = [undefined, false];
  }
}
