// The whole domain without an engine: after each command, the chores run to the end.
import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { PodReportSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { type Event, EventSchema } from "../../../gen/muster/v1/event_pb.js";
import { NewJobSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { QueueSchema } from "../../../gen/muster/v1/queue_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { JobSpecSchema, type PodSchema } from "../../../gen/muster/v1/spec_pb.js";
import { jobFrom } from "../../../projections/job-fold.js";
import { type Caller, SYSTEM } from "../../access/caller.js";
import { type Context, type Decision, record } from "../../decision.js";
import { foundingEvents, putQueue } from "../../jobs/queues.js";
import { type Selection, type Steering, select, steer } from "../../jobs/steer.js";
import { submitJobs } from "../../jobs/submit.js";
import { reportNodes, reportPod } from "../agent-reports.js";
import { applyDrafts } from "../apply.js";
import { planJobs } from "../explaining/plan.js";
import { CHORES } from "../follow-ups.js";
import { createState, evolve, type State } from "../state.js";

type Fields<Schema extends Parameters<typeof create>[0]> = Omit<
  MessageInitShape<Schema>,
  "$typeName" | "$unknown"
>;

export const ADMIN: Caller = { user: "admin", groups: [], role: "admin" };

export interface JobOptions extends Omit<Fields<typeof NewJobSchema>, "spec"> {
  cpu?: number;
  /** How many pods. */
  ranks?: number;
  pod?: Fields<typeof PodSchema>;
  spec?: Fields<typeof JobSpecSchema>;
}

export function newJob({ cpu = 1, ranks = 1, pod, spec, ...job }: JobOptions = {}) {
  const containers = [{ name: "main", command: ["true"] }];
  const pods = Array.from({ length: ranks }, () => ({ containers, requests: { cpu: String(cpu) }, ...pod }));
  return create(NewJobSchema, { ...job, spec: create(JobSpecSchema, { pods, ...spec }) });
}

export class World {
  readonly state = createState();
  readonly events: Event[] = [];
  nowMs = 1_000;
  #ids = 0;

  constructor() {
    this.run(() => record(foundingEvents()));
  }

  contextFor(caller: Caller): Context {
    return {
      nowMs: this.nowMs,
      caller,
      newId: () => `id${String(++this.#ids).padStart(6, "0")}`,
      earlier: (key) => this.events.find(({ retryKey }) => retryKey === key),
    };
  }

  run<Result>(decide: (state: State, context: Context) => Decision<Result>, caller = ADMIN): Result {
    const context = this.contextFor(caller);
    const { events, result } = decide(this.state, context);
    this.events.push(...applyDrafts(this.state, events, context));
    for (let before = -1; before !== this.events.length; ) {
      before = this.events.length;
      const own = this.contextFor(SYSTEM);
      for (const chore of CHORES) {
        for (const drafts of chore(this.state, own))
          this.events.push(...applyDrafts(this.state, drafts, own));
      }
    }
    return result;
  }

  /** Each node has an agent of its own, with the node's name for an id. */
  addNode(name: string, cpu: number, spec: Fields<typeof NodeSpecSchema> = {}, cluster = "local"): void {
    const node = create(NodeSpecSchema, {
      name,
      ...spec,
      resources: { cpu: String(cpu), ...spec.resources },
    });
    this.run((state) => reportNodes(state, { cluster, agentId: name, incarnation: "1" }, [node]));
  }

  putQueue(name: string, fields: Fields<typeof QueueSchema> = {}): void {
    const queue = create(QueueSchema, { name, priorityFactor: 1, ...fields });
    this.run(({ jobs }) => record(putQueue(jobs, ADMIN, queue, "queue")));
  }

  submitAll(options: JobOptions[], caller = ADMIN): string[] {
    const submission = { jobs: options.map(newJob) };
    return this.run(({ jobs }, context) => submitJobs(jobs, context, submission), caller).map(
      ({ jobId }) => jobId,
    );
  }

  /** A dry run, to its end. */
  plan(options: JobOptions[], caller = ADMIN) {
    const steps = planJobs(this.state, this.contextFor(caller), { jobs: options.map(newJob) });
    for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
  }

  submit(options: JobOptions = {}): string {
    return this.submitAll([options])[0] as string;
  }

  submitMany(count: number, options: JobOptions = {}): string[] {
    return this.submitAll(Array(count).fill(options));
  }

  steer(selection: Selection, steering: Steering, caller = ADMIN): string[] {
    return this.run(
      ({ jobs }) => steer(jobs, caller, select(jobs, caller, selection, steering), steering),
      caller,
    );
  }

  /** As the pod's agent. */
  report(jobId: string, pod: number, fields: Fields<typeof PodReportSchema>) {
    const run = this.state.jobs.byId.get(jobId)?.run;
    const node = run?.pods[pod]?.node;
    if (!node) throw new Error(`job ${jobId} has no pod ${pod} on a node`);
    const report = create(PodReportSchema, { ref: { jobId, runId: run.id, pod }, ...fields });
    return this.run((state) =>
      reportPod(
        state,
        { cluster: node.cluster, agentId: node.agent.id, incarnation: "1" },
        report,
        this.nowMs,
      ),
    );
  }

  fail(jobId: string, pod = 0, cause = Cause.EXIT_CODE): void {
    this.report(jobId, pod, { start: {}, exit: { cause, message: "exited with code 3", exitCode: 3 } });
  }

  /** Ends the pods of the job's present run: with success, or as stopped if they were asked to stop. */
  finish(jobId: string): void {
    const run = this.state.jobs.byId.get(jobId)?.run;
    for (const { pod } of run?.pods.filter(({ phase }) => phase !== "exited") ?? []) {
      this.report(jobId, pod, {
        start: {},
        exit: run?.stopping ? { cause: Cause.CANCELLED } : { exitCode: 0 },
      });
    }
  }

  /** Confirms every stop that has been asked for, and those that follow. */
  confirmStops(): void {
    const stopping = () => [...this.state.jobs.byId.values()].find(({ run }) => run?.stopping);
    for (let job = stopping(); job; job = stopping()) this.finish(job.id);
  }

  /** The ids of the jobs that hold capacity. */
  placed(queue?: string): string[] {
    const jobs = [...this.state.jobs.byId.values()];
    return jobs
      .filter(({ run, set }) => run && (!queue || set.queue.config.name === queue))
      .map(({ id }) => id);
  }

  nodesOf(jobId: string): string[] {
    return this.state.jobs.byId.get(jobId)?.run?.pods.map(({ node }) => node.name) ?? [];
  }

  eventsOf(jobId: string): Event[] {
    return this.events.filter(({ area }) => area.case === "jobs" && area.value.jobId === jobId);
  }

  /** As a query would show it. */
  job(jobId: string) {
    return jobFrom(this.eventsOf(jobId));
  }

  /** The state that a restart would have. */
  replayed(): State {
    const state = createState();
    for (const event of this.events) evolve(state, fromBinary(EventSchema, toBinary(EventSchema, event)));
    return state;
  }
}
