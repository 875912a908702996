import { create } from "@bufbuild/protobuf";
import type { Caller } from "../../domain/access/caller.js";
import { invalid } from "../../domain/refusal.js";
import {
  type FailureGroup,
  FailureGroupSchema,
  type GetJobSetRequest,
  type Job,
  type JobSet,
  JobSetSchema,
} from "../../gen/muster/v1/job_service_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { listTrials, PAGE_TRIALS, type TrialRow } from "../../projections/queries/job-sets.js";
import { readJob, readSubmission } from "../../projections/queries/jobs.js";
import { positionOf } from "../../projections/queries/moments.js";
import type { Views } from "../../projections/views.js";
import type { Core } from "../engine/core.js";
import { paced, pacedMap, pacedSteps } from "../support/pacing.js";
import { watchable } from "./selector.js";
import { lastWords, withoutNumbers } from "./wording/tail.js";

const MAX_FAILURES = 500;

/** A group of one, with the key that it shares with like failures. */
function failureOf({ failure, exitCode, runs, number }: Job): [string, FailureGroup] {
  const pod = failure?.pod === undefined ? undefined : runs.at(-1)?.pods[failure.pod];
  const lastLine = lastWords(pod?.exit?.outputTail ?? "");
  const nodes = pod?.node ? [pod.node.name] : [];
  // A killed program's last line says how far it came, and not what went wrong.
  const saysWhy = failure?.cause === Cause.EXIT_CODE;
  const key = `${failure?.cause} ${saysWhy && `${exitCode} ${withoutNumbers(lastLine)}`}`;
  return [
    key,
    create(FailureGroupSchema, { failure, lastLine: saysWhy ? lastLine : "", numbers: [number], nodes }),
  ];
}

function grouped(failures: readonly [string, FailureGroup][]): FailureGroup[] {
  const groups = new Map<string, FailureGroup>();
  for (const [key, one] of failures) {
    const group = groups.get(key);
    if (!group) groups.set(key, one);
    group?.numbers.push(...one.numbers);
    group?.nodes.push(...one.nodes.filter((name) => !group.nodes.includes(name)));
  }
  return [...groups.values()].sort((a, b) => b.numbers.length - a.numbers.length);
}

/** Each trial's index, if all are members of one array. */
function* indexesOf(views: Views, trials: readonly TrialRow[]): Generator<unknown, number[]> {
  const indexes = new Set<number>();
  let id: string | undefined;
  for (const trial of trials) {
    const array = readSubmission(views, trial)?.spec?.array;
    id ??= array?.id;
    if (!array || array.id !== id || indexes.has(array.index)) return [];
    yield indexes.add(array.index);
  }
  return [...indexes];
}

export async function getJobSet(core: Core, caller: Caller, request: GetJobSetRequest): Promise<JobSet> {
  const selected = await watchable(core, caller, request.selector);
  if ("jobs" in selected) throw invalid("selector", "name a job set, and no ids");
  const { views } = core;
  const { set, owner } = selected;
  // Every page is of one position, so that the counts add up while the set changes.
  const at = Math.min(positionOf(views, request.at), views.position());
  const counts: Record<number, number> = {};
  const failed: TrialRow[] = [];
  let newest: TrialRow[] | undefined;
  let page: TrialRow[] = [];
  do {
    const before = page.at(-1)?.job;
    page = await paced(() => listTrials(views, { jobSet: set.jobSet, owner, at }, before));
    newest ??= page;
    for (const row of page) {
      counts[row.state] = (counts[row.state] ?? 0) + 1;
      if (row.state === JobState.FAILED && failed.length < MAX_FAILURES) failed.push(row);
    }
  } while (page.length === PAGE_TRIALS);
  const failures = grouped(await pacedMap(failed, (row) => failureOf(readJob(views, row, at))));
  const indexes = await pacedSteps(indexesOf(views, newest));
  const trials = newest.map(({ number, state }, n) => ({ number, state, arrayIndex: indexes[n] })).reverse();
  return create(JobSetSchema, { queue: set.queue, name: set.name, owner, counts, trials, failures });
}
