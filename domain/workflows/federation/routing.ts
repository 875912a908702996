import { create } from "@bufbuild/protobuf";
import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { Event } from "../../../gen/muster/v1/event_pb.js";
import { NewJobSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { JobSpecSchema, OriginSchema } from "../../../gen/muster/v1/spec_pb.js";
import type { Caller } from "../../access/caller.js";
import type { Context, Decision, Draft } from "../../decision.js";
import { authenticate, federationEvent } from "../../federation/clusters.js";
import type { Jobspec, Value } from "../../federation/jobspec.js";
import { specForAgents } from "../../federation/pods.js";
import { type Candidate, type Selection, select } from "../../federation/selection.js";
import type { Cluster, Federation } from "../../federation/state.js";
import { jobEvent } from "../../jobs/events.js";
import { DEFAULT_QUEUE } from "../../jobs/queues.js";
import { submitJobs } from "../../jobs/submit.js";
import { invalid, quoted, Refusal } from "../../refusal.js";
import { checkLine } from "../../text.js";
import type { State } from "../state.js";
import { matchClusters } from "./matching.js";
import { stranded } from "./registry.js";

const RAINBOW = "rainbow";
const ALIAS_URI = `${RAINBOW}:`;
const MAX_ALIAS = 2 ** 31 - 1;
const MAX_WAITING_JOBS = 100_000;
const MAX_REASONS = 5;

export interface Routing {
  readonly name: string;
  readonly clusters: readonly { readonly name: string; readonly token: string }[];
  readonly jobspec: Jobspec;
  readonly selection: Selection;
  /** From 0 up to 1. */
  readonly random: number;
  /** Store nothing. */
  readonly satisfyOnly?: boolean;
  /** What the site gets when it polls. */
  readonly payload: Uint8Array;
  readonly sent?: Timestamp | undefined;
}

export interface Routed {
  readonly alias: number;
  readonly cluster: string;
  readonly selectable: string[];
}

/** Whoever holds a credential of the cluster; with no name, the tokens of several. */
export function callerFor(cluster?: string): Caller {
  return { user: cluster === undefined ? `${RAINBOW}:*` : `${RAINBOW}:${cluster}`, groups: [], role: "user" };
}

export function namedClusters(federation: Federation, named: Routing["clusters"]): Cluster[] {
  const given = named.filter(({ name, token }) => name !== "" && token !== "");
  if (given.length === 0) throw invalid("clusters", "name at least one cluster, with its token");
  return [...new Set(given.map(({ name, token }) => authenticate(federation, name, "token", token)))];
}

function candidateOf({ name, state }: Cluster, { parameters }: Jobspec): Candidate {
  const scalars = Object.entries(state).filter(([, value]) => typeof value !== "object");
  return { name, values: new Map([...parameters, ...(scalars as [string, Value][])]) };
}

function fitting(state: State, clusters: readonly Cluster[], jobspec: Jobspec): Cluster[] {
  const matches = matchClusters(state, jobspec, clusters);
  if (matches.some((each) => each.matches)) return clusters.filter((_, index) => matches[index]?.matches);
  const reasons = matches.slice(0, MAX_REASONS).map(({ name, reason }) => `On ${quoted(name)}, ${reason}`);
  throw new Refusal("wrong-state", ["no cluster can hold the job", ...reasons].join(". "));
}

function nextAlias({ lastAlias }: Federation, { site }: Cluster): number {
  let alias = (lastAlias % MAX_ALIAS) + 1;
  while (site?.waiting.has(alias)) alias = (alias % MAX_ALIAS) + 1;
  return alias;
}

export function routeJob(state: State, context: Context, routing: Routing): Decision<Routed> {
  const { jobspec, selection, payload, sent } = routing;
  const candidates = fitting(state, namedClusters(state.federation, routing.clusters), jobspec);
  const selected = select(
    selection,
    candidates.map((each) => candidateOf(each, jobspec)),
    routing.random,
  );
  const cluster = candidates.find(({ name }) => name === selected?.chosen);
  if (!selected || !cluster) {
    throw new Refusal("wrong-state", "no priority selects any of the clusters that can hold the job");
  }
  if (routing.satisfyOnly)
    return { events: [], result: { alias: 0, cluster: "", selectable: selected.selectable } };

  const { name, site } = cluster;
  if (site && site.waiting.size >= MAX_WAITING_JOBS) {
    throw new Refusal("exhausted", `cluster ${quoted(name)} already has ${MAX_WAITING_JOBS} jobs to accept`);
  }
  checkLine(routing.name, "name", 253);
  const alias = nextAlias(state.federation, cluster);
  const spec = {
    ...(site ? create(JobSpecSchema) : specForAgents(jobspec)),
    ...{ name: routing.name || jobspec.name, cluster: name, externalUri: ALIAS_URI + alias },
    origin: create(OriginSchema, { door: RAINBOW, request: payload }),
  };
  const queue = cluster.queue || (state.jobs.queues.has(name) ? name : DEFAULT_QUEUE);
  const jobs = [create(NewJobSchema, { queue, jobSet: RAINBOW, spec })];
  // The cluster's token is the permission to submit to its queue.
  const caller: Caller = { ...callerFor(name), role: "admin" };
  const submission = { jobs, pulled: Boolean(site), byAdmin: false };
  const { events, result } = submitJobs(state.jobs, { ...context, caller }, submission);
  const value = {
    jobId: result[0]?.jobId,
    alias,
    algorithm: selection.algorithm,
    candidates: candidates.length,
  };
  return {
    events: [...events, federationEvent(name, { case: "jobRouted", value }, sent)],
    result: { alias, cluster: name, selectable: [] },
  };
}

/** The result is the number of jobs accepted. An alias that is not the cluster's to accept is passed over. */
export function acceptJobs(
  { name, site }: Cluster,
  aliases: readonly number[],
  sent?: Timestamp,
): Decision<number> {
  if (aliases.length === 0) throw invalid("jobids", "name at least one job");
  const accepted = [...new Set(aliases)].flatMap((alias) => {
    const jobId = site?.waiting.get(alias);
    return jobId ? { jobId, alias } : [];
  });
  const events = accepted.flatMap((value) => [
    federationEvent(name, { case: "jobAccepted", value }, sent),
    jobEvent(value.jobId, { case: "jobEnded", value: { state: JobState.HANDED_OVER, resultUnknown: true } }),
  ]);
  return { events, result: accepted.length };
}

/** A site's job that is retried is offered to the site again, under the same alias. */
export function rerouteRetried({ jobs, federation }: State, { area }: Event): Draft[] {
  if (area.case !== "jobs" || area.value.kind.case !== "jobSubmitted") return [];
  const { jobId } = area.value;
  const { pulled, resubmission, spec } = area.value.kind.value;
  if (!pulled || !resubmission || !spec || !jobs.byId.has(jobId)) return [];
  if (!federation.clusters.get(spec.cluster)?.site) return [stranded(jobId, spec.cluster)];
  const alias = Number(spec.externalUri.slice(ALIAS_URI.length));
  return [federationEvent(spec.cluster, { case: "jobRouted", value: { jobId, alias } })];
}
