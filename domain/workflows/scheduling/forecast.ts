import { type Berth, expectedEndMs, type Tenant } from "./berth.js";
import type { Paper } from "./paper.js";

/** A forecast stops after about this many nodes and heaps have been looked at. */
const EFFORT = 60_000;

/** Infinite for a pod that has neither a time limit nor its owner's history. */
function endOf(tenant: Tenant, nowMs: number): number {
  return tenant.untilMs === Infinity && tenant.expectedMs === 0 ? Infinity : expectedEndMs(tenant, nowMs);
}

/**
 * Runs the scheduler ahead, as if nothing more were submitted and every pod ended at its time limit or estimate.
 * The result has the start of each job that it reached, by id.
 */
export function forecast(paper: Paper, fromMs: number): Map<string, number> {
  const starts = new Map<string, number>();
  const endMs = (tenant: Tenant): number => endOf(tenant, Math.max(fromMs, tenant.startMs));
  const firstEnds = new WeakMap<Berth, number>();
  const firstEndOn = (berth: Berth): number => {
    const atMs =
      firstEnds.get(berth) ?? berth.tenants.reduce((low, tenant) => Math.min(low, endMs(tenant)), Infinity);
    firstEnds.set(berth, atMs);
    return atMs;
  };
  let nowMs = fromMs;
  for (let effort = 0; effort < EFFORT && paper.line.size > 0; ) {
    effort += 100 + paper.line.size + 2 * paper.fleet.berths.length;
    const step = paper.step(nowMs);
    if (step?.kind === "start") starts.set(step.contender.job.id, nowMs);
    if (step) continue;
    const atMs = Math.max(
      nowMs,
      paper.fleet.berths.reduce((low, berth) => Math.min(low, firstEndOn(berth)), Infinity),
    );
    if (atMs === Infinity) break;
    for (const { node } of paper.fleet.berths.filter((berth) => firstEndOn(berth) <= atMs))
      paper.end(node, (tenant) => endMs(tenant) <= atMs, atMs);
    nowMs = atMs;
  }
  return starts;
}
