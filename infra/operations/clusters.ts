// What Muster's and Rainbow's doors share, for graphs and clusters too large for one step.
import type { Caller } from "../../domain/access/caller.js";
import type { SubsystemGraph } from "../../domain/federation/clusters.js";
import type { Cluster, Federation } from "../../domain/federation/state.js";
import { decodeInSteps } from "../../domain/wire/steps.js";
import { deleteCluster, strandSome } from "../../domain/workflows/federation/registry.js";
import { type ResourceGraph, ResourceGraphSchema } from "../../gen/muster/v1/federation_pb.js";
import type { Core } from "../engine/core.js";
import {
  type encodedResourceGraph,
  readResourceGraph,
  readSubsystemGraph,
} from "../formats/resource-graph.js";
import { ignore } from "../support/async.js";
import { offload } from "../support/offload.js";
import { pacedSteps } from "../support/pacing.js";
import { STEP_JOBS } from "./steer.js";

const LARGE_GRAPH_CHARACTERS = 512 * 1024;
const READERS = new URL("../formats/resource-graph.js", import.meta.url);

export async function graphIn(text: string, path: string): Promise<ResourceGraph> {
  if (text.length < LARGE_GRAPH_CHARACTERS) return readResourceGraph(text, path);
  const bytes = await offload<typeof encodedResourceGraph>(READERS, "encodedResourceGraph", [text, path]);
  return pacedSteps(decodeInSteps(ResourceGraphSchema, bytes));
}

export async function subsystemIn(text: string, path: string): Promise<SubsystemGraph> {
  if (text.length < LARGE_GRAPH_CHARACTERS) return readSubsystemGraph(text, path);
  return offload<typeof readSubsystemGraph>(READERS, "readSubsystemGraph", [text, path]);
}

/** Gives the number of jobs that fail with it. `find` refuses a caller who may not delete it. */
export async function removeCluster(
  { engine, query }: Core,
  caller: Caller,
  find: (federation: Federation) => Cluster,
): Promise<number> {
  for (let failed = 0; ; await query(ignore)) {
    let isLast = false;
    failed += await engine.execute(caller, ({ federation }) => {
      const cluster = find(federation);
      isLast = (cluster.site?.waiting.size ?? 0) <= STEP_JOBS;
      return isLast ? deleteCluster(cluster) : strandSome(cluster, STEP_JOBS);
    });
    if (isLast) return failed;
  }
}
