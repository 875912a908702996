import { add, amountOf, fitsIn, type Resources, subtract, type Tally } from "../../capacity/resources.js";
import { type Node, nodeKey } from "../../capacity/state.js";
import { compareInClass } from "../../jobs/ready-heaps.js";
import { arrayOf, gangOf, type Job, type QueueState } from "../../jobs/state.js";
import type { State } from "../state.js";

function insist(holds: boolean, otherwise: string): void {
  if (!holds) throw new Error(`broken invariant: ${otherwise}`);
}

function same(a: Resources, b: Resources): boolean {
  return [...a.keys(), ...b.keys()].every((name) => amountOf(a, name) === amountOf(b, name));
}

function checkNode({ jobs }: State, node: Node): void {
  const used: Tally = new Map();
  for (const pod of node.allocations) {
    add(used, pod.requests);
    const owner = jobs.byId.get(pod.jobId)?.run?.pods[pod.pod];
    insist(
      owner === pod && owner.phase !== "exited",
      `${node.name} holds a pod that job ${pod.jobId} does not have`,
    );
  }
  insist(fitsIn(used, node.total), `${node.name} is overcommitted`);
  add(used, node.free);
  insist(same(used, node.total), `what is free on ${node.name} does not add up`);
}

function checkJob({ capacity }: State, job: Job): void {
  const { id, run, shape } = job;
  const [gang, array] = [gangOf(job), arrayOf(job)];
  insist(!array || array.running <= array.maxRunning, `the array of job ${id} runs too many`);
  if (!run) return;
  insist(job.heapIndex < 0 && job.waitingFor === 0, `job ${id} runs while it waits`);
  insist(run.pods.length === shape.demands.length, `job ${id} is partly placed`);
  insist(gang?.members.every((member) => member.run) ?? true, `the gang of job ${id} is partly placed`);
  insist(new Set(run.pods.map(({ node }) => node.cluster)).size === 1, `job ${id} spans clusters`);
  insist(
    !shape.spread || new Set(run.pods.map(({ node }) => node)).size === run.pods.length,
    `job ${id} is not spread`,
  );
  for (const pod of run.pods.filter(({ phase }) => phase !== "exited"))
    insist(
      capacity.nodes.get(nodeKey(pod.node))?.allocations.has(pod) === true,
      `a pod of job ${id} has no node`,
    );
}

function checkQueue({ config, sets, heaps, held, stopping }: QueueState, exactly: boolean): void {
  const [unexplained, stopped] = [new Map(held), new Map<string, bigint>()];
  for (const { run, shape } of [...sets.values()].flatMap(({ jobs }) => [...jobs])) {
    for (const { phase, requests } of (shape.reservation === "" && run?.pods) || []) {
      if (phase === "exited") continue;
      subtract(unexplained, requests);
      if (run?.stopping) add(stopped, requests);
    }
  }
  const isCharged = [...unexplained.values()].every((millis) => (exactly ? millis === 0n : millis >= 0n));
  insist(isCharged && same(stopped, stopping), `queue ${config.name} is charged wrongly`);
  for (const { jobs: heap } of heaps.values()) {
    const isHeap = heap.every(
      (job, index) => job.heapIndex === index && compareInClass(heap[(index - 1) >> 1] ?? job, job) <= 0,
    );
    insist(heap.length > 0 && isHeap, `a heap of queue ${config.name} is out of order`);
  }
}

/** Throws unless the totals of nodes, queues and jobs agree. It holds after every command. */
export function checkJobs(state: State): void {
  const nodes = [...state.capacity.nodes.values()];
  for (const node of nodes) checkNode(state, node);
  for (const job of state.jobs.byId.values()) checkJob(state, job);
  // A queue is charged for its reservations too.
  const exactly = nodes.every(({ reservation }) => reservation === "");
  for (const queue of state.jobs.queues.values()) checkQueue(queue, exactly);
}
