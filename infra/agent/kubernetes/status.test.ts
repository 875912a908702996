import { expect, test } from "vitest";
import { formatResources } from "../../../domain/capacity/resources.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { heldBy } from "./nodes.js";
import { begunContainers, exitOf, hasStarted, leftToOthers, obstacleOf, wasCutShort } from "./status.js";

const spec = {
  initContainers: [{ name: "proxy", restartPolicy: "Always" }],
  containers: [{ name: "a" }, { name: "b" }],
  activeDeadlineSeconds: 60,
};
const ended = (name, exitCode, more = {}) => ({ name, state: { terminated: { exitCode, ...more } } });
const at = (second) => ({ finishedAt: `2030-01-01T00:00:0${second}Z` });
const sidecar = { initContainerStatuses: [ended("proxy", 143, at(0))] };
const preempted = [{ type: "DisruptionTarget", status: "True", message: "for a higher priority" }];

test.each([
  [{ phase: "Succeeded", ...sidecar, containerStatuses: [ended("a", 0)] }, Cause.UNSPECIFIED, 0, ""],
  [
    { ...sidecar, containerStatuses: [ended("a", 1, at(2)), ended("b", 2, at(1))] },
    Cause.EXIT_CODE,
    2,
    'container "b"',
  ],
  [{ reason: "DeadlineExceeded", containerStatuses: [ended("a", 143)] }, Cause.DEADLINE, 143, "60 s"],
  [
    { reason: "Evicted", message: "low on disk", containerStatuses: [ended("a", 137)] },
    Cause.EVICTED,
    137,
    "low on disk",
  ],
  ...[
    'Usage of EmptyDir volume "tmp" exceeds the limit "1Gi". ',
    "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ",
    'Container a exceeded its local ephemeral storage limit "1Gi". ',
  ].map((message) => [
    { reason: "Evicted", message, containerStatuses: [ended("a", 137)] },
    Cause.EXIT_CODE,
    137,
    "1Gi",
  ]),
  [
    { phase: "Succeeded", reason: "Terminated", containerStatuses: [ended("a", 0)] },
    Cause.EVICTED,
    0,
    "Terminated",
  ],
  [
    {
      reason: "UnexpectedAdmissionError",
      message: "Pod was rejected: no healthy devices",
      containerStatuses: [ended("a", 137, { reason: "ContainerStatusUnknown" })],
    },
    Cause.EVICTED,
    undefined,
    "no healthy devices",
  ],
  [{ reason: "Evicted", ...sidecar }, Cause.EVICTED, undefined, "Evicted"],
  [{ reason: "OutOfcpu" }, Cause.EVICTED, undefined, "OutOfcpu"],
  [
    { containerStatuses: [ended("a", 137, { reason: "ContainerStatusUnknown" })] },
    Cause.EVICTED,
    undefined,
    "ended",
  ],
  [{ phase: "Succeeded", conditions: preempted }, Cause.EVICTED, undefined, "for a higher priority"],
  [
    { containerStatuses: [ended("a", 128, { reason: "StartError", message: "no such file" })] },
    Cause.CANNOT_START,
    128,
    "no such file",
  ],
])("the status %j is read", (status, cause, exitCode, words) => {
  const exit = exitOf({ spec, status: { phase: "Failed", ...status } }, undefined);
  expect([exit.cause, exit.exitCode, exit.message]).toEqual([
    cause,
    exitCode,
    expect.stringContaining(words),
  ]);
});

test.each([
  ["InvalidImageName", "", Cause.CANNOT_START, Cause.CANNOT_START],
  ["ImagePullBackOff", "pull access denied", Cause.CANNOT_START, Cause.CANNOT_START],
  ["ErrImagePull", "i/o timeout", undefined, Cause.CANNOT_START],
  ["CreateContainerConfigError", 'secret "s" not found', undefined, Cause.CANNOT_START],
  ["ContainerCreating", "", undefined, Cause.EVICTED],
])("a wait for %s (%s) is judged, at once and when overdue", (reason, message, ...causes) => {
  const pod = {
    spec,
    status: { containerStatuses: [{ name: "a", state: { waiting: { reason, message } } }] },
  };
  expect([undefined, "9 s"].map((overdue) => obstacleOf(pod, overdue)?.cause)).toEqual(causes);
});

test("a long init container is not overdue", () => {
  const status = {
    initContainerStatuses: [{ name: "fetch", state: { running: {} } }],
    containerStatuses: [{ name: "a", state: { waiting: { reason: "PodInitializing" } } }],
  };
  expect(obstacleOf({ spec, status }, "9 s")).toBeUndefined();
});

test("a sidecar alone does not start a pod, and one that keeps crashing fails it", () => {
  const podWith = (proxy) => ({
    spec,
    status: {
      initContainerStatuses: [{ name: "proxy", ...proxy }],
      containerStatuses: [{ name: "a", state: { waiting: { reason: "PodInitializing" } } }],
    },
  });
  const up = podWith({ state: { running: {} }, started: true, restartCount: 0 });
  expect([hasStarted(up), obstacleOf(up, "9 s")?.cause]).toEqual([false, Cause.EVICTED]);
  const crashing = podWith({
    state: { waiting: { reason: "CrashLoopBackOff" } },
    lastState: { terminated: { exitCode: 2, containerID: "containerd://1" } },
    restartCount: 4,
  });
  expect(begunContainers(crashing)).toEqual([{ name: "proxy", running: false }]);
  expect(obstacleOf(crashing, undefined)).toBeUndefined();
  expect(obstacleOf(crashing, "9 s")).toMatchObject({
    cause: Cause.CANNOT_START,
    message: 'sidecar "proxy" did not come up in 9 s: it last exited with code 2',
  });
});

test("a container that was added at admission does not keep a job running", () => {
  const causeOf = (...containerStatuses) =>
    leftToOthers({ spec, status: { phase: "Running", containerStatuses } }, { containers: [{ name: "a" }] })
      ?.cause;
  const running = (name) => ({ name, state: { running: {} } });
  expect(causeOf(ended("a", 0), running("b"))).toBe(Cause.UNSPECIFIED);
  expect(causeOf(ended("a", 3), running("b"))).toBe(Cause.EXIT_CODE);
  expect([causeOf(running("a"), ended("b", 0)), causeOf(ended("a", 0))]).toEqual([undefined, undefined]);
});

test("only a pod that fails fast is stopped for one of its own containers", () => {
  const status = { containerStatuses: [ended("a", 3), { name: "b", state: { running: {} } }] };
  const causes = [false, true].map(
    (failFast) => leftToOthers({ spec, status }, { ...spec, failFast })?.cause,
  );
  expect(causes).toEqual([undefined, Cause.EXIT_CODE]);
});

test("an exit counts only if it came before the pod's deletion was asked for", () => {
  const metadata = { deletionTimestamp: "2030-01-01T00:00:35Z", deletionGracePeriodSeconds: 30 };
  const cut = (second) =>
    wasCutShort({ metadata, status: { containerStatuses: [ended("a", 0, at(second))] } });
  expect([4, 5, 6].map(cut)).toEqual([false, true, true]);
});

test("another's pod holds the most that it needs at one time", () => {
  const asking = (cpu, memory, more = {}) => ({ resources: { requests: { cpu, memory } }, ...more });
  const initContainers = [asking("1", "1Gi", { restartPolicy: "Always" }), asking("8", "1Gi")];
  const held = heldBy({ initContainers, containers: [asking("2", "4Gi"), {}], overhead: { cpu: "250m" } });
  expect(formatResources(held)).toEqual({ cpu: "9250m", memory: "5Gi" });
});
