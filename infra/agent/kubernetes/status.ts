// What a pod's status means for its job.
import { create } from "@bufbuild/protobuf";
import type { V1ContainerStatus, V1Pod } from "@kubernetes/client-node";
import { quoted } from "../../../domain/refusal.js";
import { Cause, type PodExit, PodExitSchema } from "../../../gen/muster/v1/run_pb.js";
import type { Stop } from "../executor.js";
import { describeExit, signalOf } from "../exit-codes.js";

const BAD_IMAGE = ["InvalidImageName", "ErrImageNeverPull"];
const PULL_FAILED = ["ErrImagePull", "ImagePullBackOff"];
/** How registries say that trying again will not help. */
const PULL_REFUSED = /not found|manifest unknown|denied|unauthorized|does not exist/i;
const ON_ITS_WAY = ["ContainerCreating", "PodInitializing"];
const NEVER_RAN = ["StartError", "ContainerCannotRun"];

export function hasEnded(pod: V1Pod | undefined): boolean {
  return pod?.status?.phase === "Succeeded" || pod?.status?.phase === "Failed";
}

function statusesOf(pod: V1Pod | undefined): V1ContainerStatus[] {
  return [...(pod?.status?.initContainerStatuses ?? []), ...(pod?.status?.containerStatuses ?? [])];
}

/** The kubelet makes up an exit for a container that was removed before it ran. */
function hasRun({ state }: V1ContainerStatus): boolean {
  return !!state?.running || (!!state?.terminated && state.terminated.reason !== "ContainerStatusUnknown");
}

/** The containers that have output to give. */
export function begunContainers(pod: V1Pod | undefined): string[] {
  return statusesOf(pod)
    .filter(hasRun)
    .map(({ name }) => name);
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
  if (!overdue || begunContainers(pod).length > 0) return undefined;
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

/** The result of a pod that has ended, or that has gone after a `stop`. */
export function exitOf(pod: V1Pod | undefined, stop: Stop | undefined): PodExit {
  const specs = [...(pod?.spec?.initContainers ?? []), ...(pod?.spec?.containers ?? [])];
  const specOf = (name: string) => specs.find((spec) => spec.name === name);
  const ended = statusesOf(pod)
    .filter(hasRun)
    .flatMap(({ name, state }) => (state?.terminated ? { name, ...state.terminated } : []))
    .sort((a, b) => String(a.finishedAt).localeCompare(String(b.finishedAt)));
  const containers = ended.map(({ name, exitCode }) => ({ name, exitCode, signal: signalOf(exitCode) }));
  // A sidecar is killed when the others are done, and decides nothing.
  const failed = ended.find(
    ({ name, exitCode }) => exitCode !== 0 && specOf(name)?.restartPolicy !== "Always",
  );
  const exit = (cause: Cause, message: string, exitCode = (failed ?? ended[0])?.exitCode): PodExit =>
    create(PodExitSchema, { cause, message, exitCode, containers });

  const { phase, reason, message } = pod?.status ?? {};
  const disruption = disruptionOf(pod);
  if (stop) return exit(stop.cause, stop.message);
  if (disruption) return exit(Cause.EVICTED, disruption);
  if (reason === "DeadlineExceeded")
    return exit(Cause.DEADLINE, `ran past its deadline of ${pod?.spec?.activeDeadlineSeconds} s`);
  if (phase === "Succeeded") return exit(Cause.UNSPECIFIED, "", 0);
  if (reason || !failed)
    return exit(Cause.EVICTED, ["Kubernetes ended its pod", reason, message].filter(Boolean).join(": "));
  const container = `container ${quoted(failed.name)}`;
  if (NEVER_RAN.includes(failed.reason ?? ""))
    return exit(Cause.CANNOT_START, `${container} cannot start: ${failed.message}`);
  if (failed.reason !== "OOMKilled")
    return exit(Cause.EXIT_CODE, describeExit(failed.name, failed.exitCode, specs.length));
  const asked = specOf(failed.name)?.resources?.requests?.memory ?? "no set amount";
  return exit(Cause.OUT_OF_MEMORY, `${container} ran out of memory: it asked for ${asked}`);
}
