import { ImageSupport } from "../../../gen/muster/v1/capacity_pb.js";
import type { JobSpec } from "../../../gen/muster/v1/spec_pb.js";
import { amountOf, formatAmount, parseResources } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import type { Jobspec } from "../../federation/jobspec.js";
import { shortageOf } from "../../federation/match.js";
import { Effort } from "../../federation/needs.js";
import { specForAgents } from "../../federation/pods.js";
import type { Cluster } from "../../federation/state.js";
import { quoted, Refusal } from "../../refusal.js";
import { plural } from "../../text.js";
import type { State } from "../state.js";
import { nodesOf } from "./registry.js";

export interface Match {
  readonly name: string;
  readonly matches: boolean;
  readonly reason: string;
}

/** The pods of a jobspec are all alike. */
function shortageOnNodes(all: readonly Node[], { pods, spread }: JobSpec): string | undefined {
  if (all.length === 0) return "it has no nodes: no agent has joined it";
  const nodes = all.filter(({ spec }) => spec.images !== ImageSupport.REQUIRED);
  if (nodes.length === 0) return "it has no node that runs a command without an image";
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
    if (site) return shortageOf(site.folded, jobspec.resources, effort);
    pods ??= podsOrProblem(jobspec);
    return typeof pods === "string" ? pods : shortageOnNodes(nodesOf(state, name), pods);
  }
  return clusters.map((cluster) => {
    const reason = reasonFor(cluster);
    return { name: cluster.name, matches: reason === undefined, reason: reason ?? "" };
  });
}
