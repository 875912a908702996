import { callerFromJob } from "../../domain/access/from-job.js";
import { Refusal } from "../../domain/refusal.js";
import { HELD } from "../../domain/workflows/restore.js";
import { requireJob } from "../../projections/queries/jobs.js";
import { submitterOf } from "../../projections/queries/submitter.js";
import type { Core } from "../engine/core.js";
import type { Identity } from "../rpc/guards/identity.js";

const MAX_REMEMBERED = 10_000;

/** Identifies the calls that agents pass on for their jobs. */
export class JobCallers {
  /** By run. */
  readonly #tokenIds = new Map<string, string>();

  constructor(private readonly core: Core) {}

  /** `run` is JOB/RUN, as the agent gives it. */
  async identify(agent: Identity, run: string): Promise<Identity> {
    const { engine, views } = this.core;
    const { role, cluster } = agent.caller;
    const [id = "", runId] = run.split("/");
    if (role === "user") throw new Refusal("denied", "only an agent may call for a job");
    const tokenId =
      this.#tokenIds.get(run) ??
      (await this.core.query(() => submitterOf(views, requireJob(views, id)).tokenId));
    const caller = await engine.read(({ jobs, access, restore }) => {
      const job = jobs.byId.get(id);
      const pods = job?.run && job.run.id === runId ? job.run.pods : [];
      const isHere = pods.some(
        ({ node, phase }) => phase !== "exited" && (role === "admin" || node.cluster === cluster),
      );
      if (!job || !isHere)
        throw new Refusal("denied", `this run of job ${id} is over, or is not this agent's`);
      // A restore may have undone a revocation.
      if (restore.heldAt) throw new Refusal("unavailable", HELD);
      return callerFromJob({ id, owner: job.shape.owner, tokenId }, access.tokens, engine.clock.now());
    });
    if (this.#tokenIds.size >= MAX_REMEMBERED) this.#tokenIds.clear();
    this.#tokenIds.set(run, tokenId);
    return { ...agent, caller };
  }
}
