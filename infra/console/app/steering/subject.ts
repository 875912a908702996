// Which jobs a command is for.

import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Job, JobGroup, ListJobsRequestSchema } from "../../../../gen/muster/v1/job_service_pb.js";
import { numberText, sum } from "../format.js";
import { useQuery } from "../live.js";
import { useRoute } from "../route.js";
import { api } from "../session.js";

export type Filter = MessageInitShape<typeof ListJobsRequestSchema>;

export type Group = Omit<JobGroup, "$typeName">;

export interface Subject {
  /** With `matching`, they have no ids, and only say what kinds of job there are. */
  readonly groups: readonly Group[];
  readonly matching?: { readonly filter: Filter; readonly except?: ReadonlySet<string> };
}

export function groupOf({ id, queue, owner, state }: Job): Group {
  return { queue, owner, state, count: 1, jobIds: [id] };
}

export function totalOf(groups: readonly Group[]): number {
  return sum(groups, ({ count }) => count);
}

export function jobsText(count: number): string {
  return `${numberText(count)} ${count === 1 ? "job" : "jobs"}`;
}

async function countJobs(filter: Filter, withIds: boolean, call: { signal: AbortSignal }) {
  const all: Group[] = [];
  for await (const { groups } of api.jobs.countJobs({ filter, withIds }, call)) all.push(...groups);
  return all;
}

/** At the page's moment. Undefined until this filter has its own answer. */
export function useCount(filter: Filter): Group[] | undefined {
  const { at, param } = useRoute();
  const key = JSON.stringify([filter, param("at")]);
  const ask = async (call: { signal: AbortSignal }) => ({
    key,
    groups: await countJobs({ ...filter, at }, false, call),
  });
  const { data } = useQuery(key, ask, "long");
  return data?.key === key ? data.groups : undefined;
}

/** The subject's jobs that are in one of the states, with their ids. */
export async function fixed(
  { groups, matching }: Subject,
  wanted: readonly Group["state"][],
  call: { signal: AbortSignal },
): Promise<Group[]> {
  if (!matching) return groups.filter(({ state }) => wanted.includes(state));
  const { filter, except } = matching;
  const states = filter.states?.length
    ? filter.states.filter((state) => wanted.includes(state))
    : [...wanted];
  const found = states.length > 0 ? await countJobs({ ...filter, states }, true, call) : [];
  return found.flatMap((group) => {
    const jobIds = group.jobIds.filter((id) => !except?.has(id));
    return jobIds.length > 0 ? { ...group, jobIds, count: jobIds.length } : [];
  });
}
