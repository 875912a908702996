import { SYSTEM } from "../../../domain/access/caller.js";
import { record } from "../../../domain/decision.js";
import { enforceIdleLimit } from "../../../domain/jobs/idle.js";
import type { Job, RunPod } from "../../../domain/jobs/state.js";
import type { State } from "../../../domain/workflows/state.js";
import type { PodUse } from "../../../gen/muster/v1/agent_service_pb.js";
import type { Engine } from "../../engine/engine.js";

/** The latest sample of each running pod. Samples stay in the writer's memory, and never enter the log. */
export class Uses {
  readonly #byAgent = new Map<string, Map<string, PodUse>>();

  constructor(private readonly engine: Engine) {}

  of({ run }: Job, { node, pod }: RunPod): PodUse | undefined {
    return this.#byAgent.get(node.agent.id)?.get(`${run?.id}/${pod}`);
  }

  async hear(agentId: string, uses: readonly PodUse[]): Promise<void> {
    this.#byAgent.set(agentId, new Map(uses.map((use) => [`${use.ref?.runId}/${use.ref?.pod}`, use])));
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

  /** Every pod that holds capacity, with its sample if it has one. */
  *running({ capacity, jobs }: State): Generator<{ job: Job; pod: RunPod; use: PodUse | undefined }> {
    for (const node of capacity.nodes.values()) {
      for (const { jobId, pod: index } of node.allocations) {
        const job = jobs.byId.get(jobId);
        const pod = job?.run?.pods[index];
        if (job && pod) yield { job, pod, use: this.of(job, pod) };
      }
    }
  }
}
