import type { Caller } from "../../access/caller.js";
import { isAllowed } from "../../access/permissions.js";
import type { Job } from "../../jobs/state.js";
import { Refusal } from "../../refusal.js";
import { secondsText } from "../../text.js";
import type { State } from "../state.js";
import type { Tenant } from "./berth.js";
import { boardOf } from "./board.js";
import type { Keep } from "./keeps.js";
import { Paper } from "./paper.js";
import { surveyOf } from "./pass.js";

/** A start that rests on time limits is not made good by one that rests on estimates. */
function isAsSoon(keep: Keep, old: Keep): boolean {
  return (
    keep.contender.job.id === old.contender.job.id &&
    keep.startMs <= old.startMs &&
    (old.basis !== "limits" || keep.basis === "limits")
  );
}

/**
 * Refuses an ordinary user's new time limits if together they would delay a start for which room is kept.
 * A job could otherwise be backfilled under a short limit, and then take a long one.
 */
export function protectKeptStarts(
  state: State,
  caller: Caller,
  jobIds: readonly string[],
  newLimitOf: (job: Job) => number,
  nowMs: number,
): void {
  if (caller.role === "admin") return;
  const { byId } = state.jobs;
  const running = new Set(jobIds.flatMap((id) => byId.get(id) ?? []).filter(({ run }) => run));
  if (running.size === 0) return;
  const paper = new Paper(boardOf(state), nowMs);
  const before = surveyOf(paper, nowMs).keeps.all;
  if (before.length === 0) return;

  const extended = (tenant: Tenant): Tenant =>
    tenant.job && running.has(tenant.job)
      ? { ...tenant, untilMs: tenant.startMs + newLimitOf(tenant.job) * 1000 + tenant.graceMs }
      : tenant;
  for (const node of new Set([...running].flatMap(({ run }) => run?.pods.map((pod) => pod.node) ?? []))) {
    const berth = paper.fleet.at(node);
    if (berth) paper.fleet.put(berth.with(berth.free, berth.tenants.map(extended)));
  }
  const after = surveyOf(paper, nowMs).keeps.all;
  const delayed = before.find((old) => !after.some((keep) => isAsSoon(keep, old)));
  if (!delayed) return;

  const culprit = [...running].find(({ run }) => run?.pods.some(({ node }) => delayed.spare.has(node)));
  const { unit, job } = delayed.contender;
  const mayWatch = isAllowed(caller, unit.queue.config, "watch", unit.shape.owner);
  throw new Refusal(
    "wrong-state",
    `more time${culprit ? ` for job ${culprit.id}` : ""} would delay ${mayWatch ? `waiting job ${job.id}` : "a waiting job"}, ` +
      `for which room is kept to start in ${secondsText(Math.ceil((delayed.startMs - nowMs) / 1000))}; only an admin may do that`,
  );
}
