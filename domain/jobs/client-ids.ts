import { equals } from "@bufbuild/protobuf";
import { type JobSpec, JobSpecSchema } from "../../gen/muster/v1/spec_pb.js";
import type { Context } from "../decision.js";
import { quoted } from "../refusal.js";
import { isSame } from "./keys.js";

export interface EarlierJob {
  readonly jobId: string;
  readonly jobSet: string;
  readonly priority: number;
  readonly spec: JobSpec | undefined;
}

function submittedWith(context: Context, retryKey: string) {
  const area = context.earlier(retryKey)?.area;
  if (area?.case !== "jobs" || area.value.kind.case !== "jobSubmitted") return undefined;
  const { owner, jobSet, priority, spec } = area.value.kind.value;
  return { jobId: area.value.jobId, owner, jobSet, priority, spec };
}

/**
 * The retry key of the caller's client id in a queue, and the job that already has it. Whoever uses an id first
 * gets the key that names no owner, as everyone did in 0.1.0, so most submits need one look-up.
 */
export function claimClientId(
  context: Context,
  queue: string,
  clientId: string,
): { readonly retryKey: string; readonly earlier: EarlierJob | undefined } {
  const { user } = context.caller;
  const shortKey = `job\0${queue}\0${clientId}`;
  const first = submittedWith(context, shortKey);
  if (!first || first.owner === user) return { retryKey: shortKey, earlier: first };
  const retryKey = `${shortKey}\0${user}`;
  return { retryKey, earlier: submittedWith(context, retryKey) };
}

/** Leaves out what a door adds by itself, which may differ from one release or shell to the next. */
function essenceOf(spec: JobSpec): JobSpec {
  const pods = spec.pods.map((pod) => ({
    ...pod,
    needsKubernetes: [],
    kubernetesOnly: [],
    umask: undefined,
  }));
  return { ...spec, pods, origin: undefined };
}

/** A pod that asks for no time limit may have been given its queue's, which can change. */
function asksTheSame(stored: JobSpec, asked: JobSpec): boolean {
  if (isSame(stored, asked)) return true;
  const pods = asked.pods.map((pod, index) => ({
    ...pod,
    deadlineSeconds: pod.deadlineSeconds || (stored.pods[index]?.deadlineSeconds ?? 0),
  }));
  const [before, now] = [essenceOf(stored), essenceOf({ ...asked, pods })];
  return isSame(before, now) || equals(JobSpecSchema, before, now);
}

/** What the earlier job has that the one asked for has not, if they differ. */
export function differenceFrom(
  earlier: EarlierJob,
  { jobSet, priority, spec }: Omit<EarlierJob, "jobId"> & { readonly spec: JobSpec },
): string | undefined {
  if (!earlier.spec || !asksTheSame(earlier.spec, spec)) return "another spec";
  if (earlier.jobSet !== jobSet) return `another spec (the job set ${quoted(earlier.jobSet)})`;
  return earlier.priority === priority ? undefined : `another spec (the priority ${earlier.priority})`;
}
