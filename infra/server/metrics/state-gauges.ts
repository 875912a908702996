import { Gauge, type Registry } from "prom-client";
import type { Node } from "../../../domain/capacity/state.js";
import type { State } from "../../../domain/workflows/state.js";
import type { Core } from "../../engine/core.js";

/** A scrape must not hang with the log, which is when the other metrics matter most. */
const PATIENCE_MS = 2000;

function stateOf({ agent, draining }: Node): string {
  if (!agent.heard) return "silent";
  return draining ? "draining" : "ready";
}

/** Gives a function that brings the gauges up to date, or empties them if the state cannot be had. */
export function stateGauges({ engine }: Core, registry: Registry): () => Promise<void> {
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name, help, labelNames, registers: [registry] });
  const queued = gauge("muster_queued_jobs", "Jobs that wait, for whatever reason.", "queue");
  const leases = gauge("muster_leases", "Runs that hold capacity.", "queue");
  const nodes = gauge("muster_nodes", "Nodes, by state.", "cluster", "state");
  const reachable = gauge("muster_log_reachable", "1 if this server could confirm the log's end just now.");

  /** It walks job sets and running pods, and never the waiting jobs. */
  function fill({ jobs, capacity }: State): void {
    const running = new Set<string>();
    const counts = new Map<string, number>();
    for (const node of capacity.nodes.values()) {
      nodes.inc({ cluster: node.cluster, state: stateOf(node) });
      for (const { jobId } of node.allocations) running.add(jobId);
    }
    for (const jobId of running) {
      const queue = jobs.byId.get(jobId)?.set.queue.config.name ?? "";
      counts.set(queue, (counts.get(queue) ?? 0) + 1);
    }
    for (const [queue, { sets }] of jobs.queues) {
      const held = counts.get(queue) ?? 0;
      leases.set({ queue }, held);
      queued.set({ queue }, [...sets.values()].reduce((sum, set) => sum + set.jobs.size, 0) - held);
    }
  }

  const empty = (): void => {
    for (const each of [queued, leases, nodes]) each.reset();
  };
  return async () => {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise((_, reject) => {
      timer = setTimeout(reject, PATIENCE_MS);
    });
    const read = engine.read((state) => {
      empty();
      fill(state);
    });
    const isCurrent = await Promise.race([read, late]).then(
      () => true,
      () => false,
    );
    clearTimeout(timer);
    reachable.set(Number(isCurrent));
    if (!isCurrent) empty();
  };
}
