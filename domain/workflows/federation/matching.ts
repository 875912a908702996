import { ImageSupport } from "../../../gen/muster/v1/capacity_pb.js";
import type { NewJob } from "../../../gen/muster/v1/job_service_pb.js";
import type { JobSpec } from "../../../gen/muster/v1/spec_pb.js";
import { takesJobsOf } from "../../capacity/filters.js";
import { amountOf, CPU, formatAmount, GPU, MEMORY, parseResources } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import type { Jobspec } from "../../federation/jobspec.js";
import { shortageOf } from "../../federation/match.js";
import { Effort } from "../../federation/needs.js";
import { JOBSPEC_FILE, specForAgents } from "../../federation/pods.js";
import type { Cluster } from "../../federation/state.js";
import { foldedOf } from "../../federation/state.js";
import { invalid, quoted, Refusal } from "../../refusal.js";
import { plural } from "../../text.js";
import type { State } from "../state.js";
import { nodesOf } from "./registry.js";

export interface Match {
  readonly name: string;
  readonly matches: boolean;
  readonly reason: string;
}

function runsCommands({ spec }: Node): boolean {
  return spec.images !== ImageSupport.REQUIRED;
}

/**
 * Refuses a jobspec file that waiting would not help. Like any job, one that only needs more or larger nodes waits
 * for them.
 */
export function checkJobspecFiles({ capacity }: State, jobs: readonly NewJob[]): void {
  let nodes: Node[] | undefined;
  const offered = new Set([CPU, MEMORY, GPU]);
  for (const [index, { spec }] of jobs.entries()) {
    if (spec?.origin?.door !== JOBSPEC_FILE) continue;
    const path = `jobs[${index}].spec.pods[0].requests`;
    if (!nodes) {
      nodes = [...capacity.nodes.values()].filter(runsCommands);
      for (const { total } of nodes) for (const name of total.keys()) offered.add(name);
    }
    if (nodes.length === 0 && capacity.nodes.size > 0)
      throw invalid(path, "a jobspec names no image, and every node here needs one");
    const unknown = Object.keys(spec.pods[0]?.requests ?? {}).find((name) => !offered.has(name));
    if (unknown)
      throw invalid(path, `no agent offers ${quoted(unknown)}; start one with --resource ${unknown}=N`);
  }
}

/** The pods of a jobspec are all alike. */
function shortageOnNodes(all: readonly Node[], { pods, spread }: JobSpec, owner: string): string | undefined {
  if (all.length === 0) return "it has no nodes: no agent has joined it";
  if (!all.some(runsCommands)) return "it has no node that runs a command without an image";
  const nodes = all.filter((node) => runsCommands(node) && takesJobsOf(node.spec, { owner, byAdmin: false }));
  if (nodes.length === 0)
    return `none of its agents takes the jobs of ${quoted(owner)}: start one with --run-as USER or --run-as self`;
  const requests = [...parseResources(pods[0]?.requests ?? {}, "resources")];
  const roomFor = (wanted: typeof requests): number =>
    nodes.reduce((sum, { total }) => {
      const copies = wanted.map(([name, millis]) => Number(amountOf(total, name) / millis));
      return sum + Math.min(spread ? 1 : pods.length, ...copies);
    }, 0);
  if (roomFor(requests) >= pods.length) return undefined;
  const short = requests.find((request) => roomFor([request]) < pods.length);
  const amounts = (short ? [short] : requests).map(
    ([name, millis]) => `${formatAmount(name, millis)} ${quoted(name)}`,
  );
  const asked = plural(pods.length, spread || pods.length === 1 ? "node" : "slot");
  return `it asks for ${asked} with ${amounts.join(" and ")}, and finds ${roomFor(requests)}`;
}

function podsOrProblem(jobspec: Jobspec): JobSpec | string {
  try {
    const spec = specForAgents(jobspec);
    parseResources(spec.pods[0]?.requests ?? {}, "resources");
    return spec;
  } catch (error) {
    if (error instanceof Refusal) return error.message;
    throw error;
  }
}

/** Whether each cluster could hold the job if it were empty. */
export function matchClusters(
  state: State,
  jobspec: Jobspec,
  clusters: readonly Cluster[] = [...state.federation.clusters.values()],
): Match[] {
  const effort = new Effort(clusters.length);
  let pods: JobSpec | string | undefined;
  function reasonFor({ name, site }: Cluster): string | undefined {
    if (site) return shortageOf(foldedOf(site), jobspec.resources, effort);
    pods ??= podsOrProblem(jobspec);
    return typeof pods === "string" ? pods : shortageOnNodes(nodesOf(state, name), pods, `rainbow:${name}`);
  }
  return clusters.map((cluster) => {
    const reason = reasonFor(cluster);
    return { name: cluster.name, matches: reason === undefined, reason: reason ?? "" };
  });
}
