import { setTimeout as sleep, setImmediate as yieldToCalls } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { SYSTEM } from "../../../domain/access/caller.js";
import { type Entry, kindOf } from "../../../domain/entry.js";
import { Refusal } from "../../../domain/refusal.js";
import { reportPod } from "../../../domain/workflows/agent-reports.js";
import { type Order, ordersForAgent, ordersForJobs } from "../../../domain/workflows/orders.js";
import { PodReportSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { type NumberedSubmission, submissionsOf } from "../../../projections/queries/jobs.js";
import type { Core } from "../../engine/core.js";
import type { Payloads } from "../../log/payloads/payloads.js";
import { ignore } from "../../support/async.js";
import { assignmentFor } from "./assignment.js";
import { type Enclosures, enclose, enclosuresOf } from "./payloads.js";
import type { AgentSession } from "./session.js";

const RETRY_MS = 1_000;
/** Each rank of a gang is sent the hosts of all. Other calls are heard after so many, with an order counted as 100. */
const HOSTS_PER_STEP = 30_000;

/** Tells agents to start and stop pods, one round at a time so that a stop never overtakes its start. */
export class OrderSender {
  readonly #jobs = new Set<string>();
  readonly #agents = new Set<string>();
  /** The rest of each gang of jobs, by its first, which may end before they have been told to start. */
  readonly #followers = new Map<string, string[]>();
  #running = false;

  constructor(
    private readonly core: Core,
    private readonly sessions: ReadonlyMap<string, AgentSession>,
    private readonly payloads: Payloads,
  ) {
    core.engine.on("commit", (entries) => this.#notice(entries));
    core.engine.on("reset", () => this.#followers.clear());
  }

  /** Sends the agent all that its pods are waiting for. */
  catchUp(agentId: string): void {
    this.#agents.add(agentId);
    void this.#run();
  }

  #notice(entries: readonly Entry[]): void {
    let followers: string[] = [];
    for (const { event } of entries) {
      if (kindOf(event) === "cellResumed") for (const id of this.sessions.keys()) this.#agents.add(id);
      if (event.area.case !== "jobs") continue;
      const { jobId, kind } = event.area.value;
      if (kind.case === "runLeased" && kind.value.firstRank > 0) followers.push(jobId);
      else if (kind.case === "runLeased" && kind.value.worldSize > kind.value.nodes.length) {
        followers = [];
        this.#followers.set(jobId, followers);
      } else if (kind.case === "jobEnded") {
        for (const id of this.#followers.get(jobId) ?? []) this.#jobs.add(id);
        this.#followers.delete(jobId);
      }
      const isOfLeader = (kind.case === "podStarted" || kind.case === "podExited") && kind.value.pod === 0;
      if (isOfLeader || ["runLeased", "runStopRequested", "jobTimeLimitSet"].includes(kindOf(event)))
        this.#jobs.add(jobId);
    }
    void this.#run();
  }

  async #run(): Promise<void> {
    if (this.#running) return;
    this.#running = true;
    while (this.#jobs.size + this.#agents.size > 0) {
      const [jobs, agents] = [[...this.#jobs], [...this.#agents]];
      this.#jobs.clear();
      this.#agents.clear();
      await this.#round(jobs, agents).catch(async (err: unknown) => {
        if (!(err instanceof Refusal)) this.core.logger.error({ err }, "could not send orders");
        await sleep(RETRY_MS, undefined, { ref: false });
        // Orders may be repeated. An agent that has left meanwhile is sent what it has missed when it returns.
        for (const id of this.sessions.keys()) this.#agents.add(id);
      });
    }
    this.#running = false;
  }

  async #round(jobIds: readonly string[], agentIds: readonly string[]): Promise<void> {
    const { engine, views, projected } = this.core;
    const addressed = await engine.read((state) =>
      [...ordersForJobs(state, jobIds), ...agentIds.flatMap((id) => ordersForAgent(state, id))].flatMap(
        (order) => {
          const session = this.sessions.get(order.agentId);
          return session?.greeted ? { order, session } : [];
        },
      ),
    );
    const starting = new Set(
      addressed.flatMap(({ order }) => (order.kind === "start" ? order.ref.jobId : [])),
    );
    const read = (): Map<string, NumberedSubmission> => submissionsOf(views, starting);
    let submissions = read();
    if (submissions.size < starting.size) submissions = await projected.reach(engine.position).then(read);
    const enclosures = await enclosuresOf(this.payloads, submissions.values());
    let hosts = 0;
    for (const { order, session } of addressed) {
      hosts += 100 + (order.kind === "start" ? order.worldSize : 0);
      if (hosts > HOSTS_PER_STEP) hosts = await yieldToCalls(0);
      try {
        send(session, order, submissions.get(order.ref.jobId), enclosures);
      } catch (err) {
        this.#giveUp(session, order, err as Error);
      }
    }
  }

  /** The same order would fail again, so its pod ends, and the job says why. */
  #giveUp(session: AgentSession, { ref }: Order, err: Error): void {
    this.core.logger.error({ err, jobId: ref.jobId }, "could not send an order");
    const exit = {
      cause: Cause.CANNOT_START,
      message: `the server could not send the pod to its node: ${err.message}`,
    };
    const report = create(PodReportSchema, { ref, exit });
    this.core.engine.execute(SYSTEM, (state) => reportPod(state, session.identity, report)).catch(ignore);
  }
}

function send(
  session: AgentSession,
  order: Order,
  submitted: NumberedSubmission | undefined,
  enclosures: Enclosures,
): void {
  if (order.kind === "stop")
    session.send({
      case: "stop",
      value: { ref: order.ref, reason: order.reason, mayRunAgain: order.mayRunAgain },
    });
  else if (order.kind === "deadline")
    session.send({ case: "setDeadline", value: { ref: order.ref, deadlineSeconds: order.deadlineSeconds } });
  else if (submitted)
    session.send({ case: "assign", value: enclose(assignmentFor(order, submitted), submitted, enclosures) });
  else throw new Error(`job ${order.ref.jobId} is missing from the read models`);
}
