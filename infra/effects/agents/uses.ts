import { SYSTEM } from "../../../domain/access/caller.js";
import type { Node } from "../../../domain/capacity/state.js";
import { record } from "../../../domain/decision.js";
import { enforceIdleLimit } from "../../../domain/jobs/idle.js";
import type { Job, RunPod } from "../../../domain/jobs/state.js";
import type { State } from "../../../domain/workflows/state.js";
import type { PodUse } from "../../../gen/muster/v1/agent_service_pb.js";
import type { UsePoint } from "../../../gen/muster/v1/usage_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import { UseHistory } from "./use-history.js";

/** At 2 KB each. Those that were sampled longest ago go first. */
const MAX_HISTORIES = 20_000;

export interface SampledPod {
  readonly job: Job;
  readonly pod: RunPod;
  readonly use: PodUse | undefined;
}

/** The latest sample of each running pod, and an outline of the earlier ones. None enters the log. */
export class Uses {
  readonly #byAgent = new Map<string, Map<string, PodUse>>();
  readonly #histories = new Map<string, UseHistory>();

  constructor(private readonly engine: Engine) {}

  of({ run }: Job, { node, pod }: RunPod): PodUse | undefined {
    return this.#byAgent.get(node.agent.id)?.get(`${run?.id}/${pod}`);
  }

  historyOf(agentId: string, runId: string, pod: number): UsePoint[] {
    return this.#histories.get(`${agentId}/${runId}/${pod}`)?.points() ?? [];
  }

  async hear(agentId: string, uses: readonly PodUse[]): Promise<void> {
    this.#byAgent.set(agentId, new Map(uses.map((use) => [`${use.ref?.runId}/${use.ref?.pod}`, use])));
    for (const use of uses) this.#remember(`${agentId}/${use.ref?.runId}/${use.ref?.pod}`, use);
    const idleIds = new Set(
      uses.flatMap(({ ref, idleSeconds }) => (ref && idleSeconds > 0 ? ref.jobId : [])),
    );
    if (idleIds.size === 0) return;
    await this.engine.execute(SYSTEM, ({ jobs }, { nowMs }) => {
      const idle = [...idleIds].flatMap((id) => jobs.byId.get(id) ?? []);
      const usesOf = (job: Job): (PodUse | undefined)[] =>
        job.run?.pods.map((pod) => this.of(job, pod)) ?? [];
      return record(idle.flatMap((job) => enforceIdleLimit(job, usesOf(job), nowMs)));
    });
  }

  forget(agentId: string): void {
    this.#byAgent.delete(agentId);
  }

  /** Every pod that holds capacity on the nodes, with its sample if it has one. */
  *running(
    { capacity, jobs }: State,
    nodes: Iterable<Node> = capacity.nodes.values(),
  ): Generator<SampledPod> {
    for (const node of nodes) {
      for (const { jobId, pod: index } of node.allocations) {
        const job = jobs.byId.get(jobId);
        const pod = job?.run?.pods[index];
        if (job && pod) yield { job, pod, use: this.of(job, pod) };
      }
    }
  }

  #remember(key: string, use: PodUse): void {
    const history = this.#histories.get(key) ?? new UseHistory();
    history.add(this.engine.clock.now(), use);
    this.#histories.delete(key);
    this.#histories.set(key, history);
    if (this.#histories.size > MAX_HISTORIES)
      this.#histories.delete(this.#histories.keys().next().value ?? "");
  }
}
