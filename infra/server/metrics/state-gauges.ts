import { Gauge, type Registry } from "prom-client";
import { ailmentOf, heldDevices } from "../../../domain/capacity/devices.js";
import type { Node } from "../../../domain/capacity/state.js";
import type { State } from "../../../domain/workflows/state.js";
import type { Device } from "../../../gen/muster/v1/capacity_pb.js";
import { lostNodeClusters } from "../../../projections/queries/nodes.js";
import type { Cell } from "../../effects/cell.js";

/** A scrape must not hang with the log, which is when the other metrics matter most. */
const PATIENCE_MS = 2000;

/** A pause between two steps of a training run is not idleness. */
const IDLE_SECONDS = 60;

function stateOf(node: Node): string {
  if (!node.agent.heard) return "silent";
  if (node.draining) return "draining";
  return ailmentOf(node) ? "unwell" : "ready";
}

function deviceStateOf({ outages }: Node, device: Device, isHeld: boolean): string {
  const untilMs = outages?.get(device.id)?.untilMs;
  if (untilMs === Number.POSITIVE_INFINITY) return "drained";
  if (device.fault) return "faulty";
  if (untilMs !== undefined) return "set_aside";
  return isHeld ? "held" : "free";
}

/** Gives a function that brings the gauges up to date, or empties them if the state cannot be had. */
export function stateGauges({ engine, views, agents }: Cell, registry: Registry): () => Promise<void> {
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name, help, labelNames, registers: [registry] });
  const queued = gauge("muster_queued_jobs", "Jobs that wait, for whatever reason.", "queue");
  const leases = gauge("muster_leases", "Runs that hold capacity.", "queue");
  const nodes = gauge("muster_nodes", "Nodes, by state.", "cluster", "state");
  const gpus = gauge("muster_gpus", "GPUs, by state.", "cluster", "node", "state");
  const blind = gauge("muster_gpu_probe_failing", "1 for a node whose GPU tool fails.", "cluster", "node");
  const busy = gauge("muster_gpus_busy", "Held GPUs times their load.", "queue");
  const idle = gauge("muster_gpus_idle", "GPUs whose pod has put no load on any for a minute.", "queue");
  const cpus = gauge("muster_cpus_used", "The CPUs that running pods keep busy.", "queue");
  const memory = gauge("muster_memory_used_bytes", "The memory that running pods use.", "queue");
  const notices = gauge("muster_open_notices", "Notices that the notify command has yet to take.");
  const reachable = gauge("muster_log_reachable", "1 if this server could confirm the log's end just now.");

  /** It walks job sets and running pods, and never the waiting jobs. */
  function fill(state: State): void {
    const { jobs, capacity } = state;
    const running = new Set<string>();
    const counts = new Map<string, number>();
    for (const node of capacity.nodes.values()) {
      nodes.inc({ cluster: node.cluster, state: stateOf(node) });
      for (const { jobId } of node.allocations) running.add(jobId);
      const [labels, held] = [{ cluster: node.cluster, node: node.name }, heldDevices(node)];
      for (const device of node.spec.devices)
        gpus.inc({ ...labels, state: deviceStateOf(node, device, held.has(device)) });
      if (node.spec.gpuProblem) blind.set(labels, 1);
    }
    for (const cluster of lostNodeClusters(views)) nodes.inc({ cluster, state: "lost" });
    notices.set(state.notices.open.size);
    for (const { job, pod, use } of agents.uses.running(state)) {
      if (!use) continue;
      const [labels, count] = [{ queue: job.set.queue.config.name }, pod.devices?.length ?? 0];
      busy.inc(labels, count * (use.gpuLoad ?? 0));
      idle.inc(labels, use.idleSeconds >= IDLE_SECONDS ? count : 0);
      cpus.inc(labels, use.cpus ?? 0);
      memory.inc(labels, Number(use.memoryBytes));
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
    for (const each of [queued, leases, nodes, gpus, blind, busy, idle, cpus, memory]) each.reset();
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
