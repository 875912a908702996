// The values in a job's environment are for its owner and admins. Whatever leaves with a spec passes here.

import { clone, fromBinary, toBinary } from "@bufbuild/protobuf";
import { PodSpecSchema } from "../../gen/k8s.io/core/pod_pb.js";
import type { CoordinationEvent } from "../../gen/muster/v1/coordination_pb.js";
import { type Event, EventSchema } from "../../gen/muster/v1/event_pb.js";
import { type JobSpec, JobSpecSchema, type Pod } from "../../gen/muster/v1/spec_pb.js";
import type { Caller } from "./caller.js";

export const HIDDEN = "(hidden)";

/** The doors whose `Origin.request` is known to hold no environment. */
const PLAIN_ORIGINS = ["armada"];

export function seesValuesOf(caller: Caller, owner: string): boolean {
  return caller.role === "admin" || caller.user === owner;
}

function hideValues(containers: readonly { env: readonly { value: string }[] }[]): void {
  for (const variable of containers.flatMap(({ env }) => env)) variable.value &&= HIDDEN;
}

function hideInPod(pod: Pod): void {
  hideValues([...pod.containers, ...pod.initContainers]);
  if (pod.kubernetesSpec.length === 0) return;
  try {
    const spec = fromBinary(PodSpecSchema, pod.kubernetesSpec);
    hideValues([...spec.containers, ...spec.initContainers]);
    spec.ephemeralContainers = [];
    pod.kubernetesSpec = toBinary(PodSpecSchema, spec);
  } catch {
    // Muster's own API takes any bytes here.
    pod.kubernetesSpec = new Uint8Array();
  }
}

function hideInSpec(spec: JobSpec): JobSpec {
  spec.pods.forEach(hideInPod);
  if (spec.origin && !PLAIN_ORIGINS.includes(spec.origin.door)) spec.origin.request = new Uint8Array();
  return spec;
}

/** The job as this caller may see it. */
export function jobFor<Job extends { owner: string; spec?: JobSpec | undefined }>(
  caller: Caller,
  job: Job,
): Job {
  if (!job.spec || seesValuesOf(caller, job.owner)) return job;
  return { ...job, spec: hideInSpec(clone(JobSpecSchema, job.spec)) };
}

function submissionIn({ area }: Event) {
  return area.case === "jobs" && area.value.kind.case === "jobSubmitted" ? area.value.kind.value : undefined;
}

function reservationIn({ area }: Event) {
  const kind = area.case === "reservations" ? area.value.kind : undefined;
  return kind?.case === "reservationRequested" ? kind.value : undefined;
}

/** What tasks tell each other is theirs, and may be large. */
function withoutTaskData(event: Event, value: CoordinationEvent): Event {
  const { kind } = value;
  const none = new Uint8Array();
  const blanked =
    kind.case === "keySet" ? { value: none } : "devices" in (kind.value ?? {}) && { devices: none };
  if (!blanked) return event;
  const bare = { ...kind, value: { ...kind.value, ...blanked } } as CoordinationEvent["kind"];
  return { ...event, area: { case: "coordination", value: { ...value, kind: bare } } };
}

/** The event as this caller may see it. */
export function eventFor(caller: Caller, event: Event): Event {
  if (event.area.case === "coordination") return withoutTaskData(event, event.area.value);
  const owner = (submissionIn(event) ?? reservationIn(event))?.owner;
  if (owner === undefined || seesValuesOf(caller, owner)) return event;
  const copy = clone(EventSchema, event);
  const spec = submissionIn(copy)?.spec;
  if (spec) hideInSpec(spec);
  const origin = reservationIn(copy)?.spec?.origin;
  if (origin) origin.request = new Uint8Array();
  return copy;
}
