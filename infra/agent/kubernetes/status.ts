// What a pod's status means for its job.
import { create } from "@bufbuild/protobuf";
import type { V1Container, V1ContainerStatus, V1Pod } from "@kubernetes/client-node";
import { quoted } from "../../../domain/refusal.js";
import { Cause, type PodExit, PodExitSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Pod } from "../../../gen/muster/v1/spec_pb.js";
import type { Stop } from "../executor.js";
import { describeExit, signalOf } from "../exit-codes.js";
import type { Begun } from "./logs.js";

const BAD_IMAGE = ["InvalidImageName", "ErrImageNeverPull"];
const PULL_FAILED = ["ErrImagePull", "ImagePullBackOff"];
/** How registries say that trying again will not help. */
const PULL_REFUSED = /not found|manifest unknown|denied|unauthorized|does not exist/i;
const ON_ITS_WAY = ["ContainerCreating", "PodInitializing"];
/** How the kubelet says that it evicted a pod for passing a limit of its own. */
const OVER_OWN_LIMIT =
  /^(Usage of EmptyDir volume|Pod ephemeral local storage usage|Container \S+ exceeded its local)/;
const OUTSTAY_MS = 120_000;
const NEVER_RAN = ["StartError", "ContainerCannotRun"];

export function hasEnded(pod: V1Pod | undefined): boolean {
  return pod?.status?.phase === "Succeeded" || pod?.status?.phase === "Failed";
}

/** A pod that is still there long after its grace period is on a node that does not answer. */
export function outstays(pod: V1Pod, nowMs: number): boolean {
  return nowMs > Date.parse(String(pod.metadata?.deletionTimestamp)) + OUTSTAY_MS;
}

function statusesOf(pod: V1Pod | undefined): V1ContainerStatus[] {
  return [...(pod?.status?.initContainerStatuses ?? []), ...(pod?.status?.containerStatuses ?? [])];
}

/** The kubelet makes up an exit for a container that was removed before it ran. */
function hasRun({ state }: V1ContainerStatus): boolean {
  return !!state?.running || (!!state?.terminated && state.terminated.reason !== "ContainerStatusUnknown");
}

function specOf(pod: V1Pod | undefined, name: string): V1Container | undefined {
  return [...(pod?.spec?.initContainers ?? []), ...(pod?.spec?.containers ?? [])].find(
    (spec) => spec.name === name,
  );
}

/** A sidecar starts first, is restarted, is killed when the others are done, and decides nothing. */
function isSidecar(pod: V1Pod | undefined, name: string): boolean {
  return !!pod?.spec?.initContainers?.some((spec) => spec.name === name && spec.restartPolicy === "Always");
}

/** The containers that have output to give. One that waits to be restarted has that of its last run. */
export function begunContainers(pod: V1Pod | undefined): Begun[] {
  return statusesOf(pod)
    .filter(
      (status) => hasRun(status) || (status.state?.waiting && status.lastState?.terminated?.containerID),
    )
    .map(({ name, state }) => ({ name, running: !!state?.running }));
}

/** Whether a container of the job's own work has begun. */
export function hasStarted(pod: V1Pod): boolean {
  return begunContainers(pod).some(({ name }) => !isSidecar(pod, name));
}

function giveUp(cause: Cause, message: string): Stop {
  return { cause, message, immediately: true };
}

function describeWait({ name, state }: V1ContainerStatus): string {
  return [`container ${quoted(name)} cannot start`, state?.waiting?.reason, state?.waiting?.message]
    .filter(Boolean)
    .join(": ");
}

/** Why to give up on a pod that waits. `overdue` says how long it has had, if that is too long. */
export function obstacleOf(pod: V1Pod, overdue: string | undefined): Stop | undefined {
  for (const status of statusesOf(pod)) {
    const { reason = "", message = "" } = status.state?.waiting ?? {};
    const isHopeless =
      BAD_IMAGE.includes(reason) || (PULL_FAILED.includes(reason) && PULL_REFUSED.test(message));
    const isStuck = overdue && reason && !ON_ITS_WAY.includes(reason) && !status.restartCount;
    if (isHopeless || isStuck) return giveUp(Cause.CANNOT_START, describeWait(status));
  }
  const isAtWork = statusesOf(pod).some(({ name, state }) => state?.running && !isSidecar(pod, name));
  if (!overdue || isAtWork || pod.status?.containerStatuses?.some(hasRun)) return undefined;
  const restarted = statusesOf(pod).find(({ restartCount, started }) => restartCount > 0 && !started);
  if (restarted) {
    const last = restarted.lastState?.terminated;
    const how = last ? `: it last exited with code ${last.exitCode}` : "";
    return giveUp(
      Cause.CANNOT_START,
      `sidecar ${quoted(restarted.name)} did not come up in ${overdue}${how}`,
    );
  }
  // Between two containers, the next may be pulling its image.
  if (hasStarted(pod)) return undefined;
  const unmet = pod.status?.conditions?.find(({ status, message }) => status === "False" && message);
  // The node may be at fault, so the job gets another.
  return giveUp(
    Cause.EVICTED,
    `Kubernetes did not start its pod in ${overdue}${unmet ? `: ${unmet.message}` : ""}`,
  );
}

function disruptionOf(pod: V1Pod | undefined): string | undefined {
  const found = pod?.status?.conditions?.find(
    ({ type, status }) => type === "DisruptionTarget" && status === "True",
  );
  return found && `Kubernetes removed its pod: ${found.message || found.reason}`;
}

export function deletedFromOutside(pod: V1Pod | undefined): Stop {
  return giveUp(Cause.EVICTED, disruptionOf(pod) ?? "its pod was deleted from outside Muster");
}

/** Whether a pod's deletion was asked for before its work had ended, so that a clean exit proves nothing. */
export function wasCutShort(pod: V1Pod): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds = 0 } = pod.metadata ?? {};
  const askedMs = Date.parse(String(deletionTimestamp)) - 1000 * deletionGracePeriodSeconds;
  const ends = pod.status?.containerStatuses?.map(({ state }) => String(state?.terminated?.finishedAt));
  return !!ends?.some((end) => Date.parse(end) >= askedMs);
}

/**
 * The stop for a pod whose result is known while containers run on: those added at admission, such as a mesh's
 * proxy, or with `failFast` its own.
 */
export function leftToOthers(pod: V1Pod, own: Pod | undefined): Stop | undefined {
  const statuses = pod.status?.containerStatuses ?? [];
  const mine = statuses.filter(
    (status) =>
      own?.containers.some(({ name }) => name === status.name) && hasRun(status) && status.state?.terminated,
  );
  const hasFailed = mine.some(({ state }) => state?.terminated?.exitCode !== 0);
  if (mine.length !== own?.containers.length && !(hasFailed && own?.failFast)) return undefined;
  if (statuses.every(({ state }) => state?.terminated)) return undefined;
  const phase = hasFailed ? "Failed" : "Succeeded";
  const { cause, message } = exitOf(
    { ...pod, status: { ...pod.status, phase, containerStatuses: mine } },
    undefined,
  );
  return { cause, message, immediately: false };
}

/** The result of a pod that has ended, or that has gone after a `stop`. */
export function exitOf(pod: V1Pod | undefined, stop: Stop | undefined): PodExit {
  const specs = [...(pod?.spec?.initContainers ?? []), ...(pod?.spec?.containers ?? [])];
  const ended = statusesOf(pod)
    .filter(hasRun)
    .flatMap(({ name, state }) => (state?.terminated ? { name, ...state.terminated } : []))
    .sort((a, b) => String(a.finishedAt).localeCompare(String(b.finishedAt)));
  const containers = ended.map(({ name, exitCode }) => ({ name, exitCode, signal: signalOf(exitCode) }));
  const deciding = ended.filter(({ name }) => !isSidecar(pod, name));
  const failed = deciding.find(({ exitCode }) => exitCode !== 0);
  const exit = (cause: Cause, message: string, exitCode = (failed ?? deciding[0])?.exitCode): PodExit =>
    create(PodExitSchema, { cause, message, exitCode, containers });

  const { phase, reason, message } = pod?.status ?? {};
  const disruption = disruptionOf(pod);
  if (stop) return exit(stop.cause, stop.message, stop.cause === Cause.UNSPECIFIED ? 0 : undefined);
  if (disruption) return exit(Cause.EVICTED, disruption);
  if (reason === "DeadlineExceeded")
    return exit(Cause.DEADLINE, `ran past its deadline of ${pod?.spec?.activeDeadlineSeconds} s`);
  // Another node would do the same, so this is the job's failure.
  if (reason === "Evicted" && OVER_OWN_LIMIT.test(message ?? ""))
    return exit(Cause.EXIT_CODE, `Kubernetes evicted its pod: ${message?.trim()}`);
  if (phase === "Succeeded" && !reason) return exit(Cause.UNSPECIFIED, "", 0);
  if (reason || !failed)
    return exit(Cause.EVICTED, ["Kubernetes ended its pod", reason, message].filter(Boolean).join(": "));
  const container = `container ${quoted(failed.name)}`;
  if (NEVER_RAN.includes(failed.reason ?? ""))
    return exit(Cause.CANNOT_START, `${container} cannot start: ${failed.message}`);
  if (failed.reason !== "OOMKilled")
    return exit(Cause.EXIT_CODE, describeExit(failed.name, failed.exitCode, specs.length));
  const asked = specOf(pod, failed.name)?.resources?.requests?.memory ?? "no set amount";
  return exit(Cause.OUT_OF_MEMORY, `${container} ran out of memory: it asked for ${asked}`);
}
