// The effect of each field of a CoordinationServiceConfig.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { CoordinatorState, Trouble } from "../../../gen/muster/v1/coordination_pb.js";
import { TaskState } from "../../../gen/muster/v1/coordinator_service_pb.js";
import { codeOf, endOf, newGroup, task } from "../../support/coordination.js";
import { eventually, useMuster } from "../../support/muster.js";

const muster = useMuster();
const TWO_JOBS = [
  { name: "w", numTasks: 2 },
  { name: "ps", numTasks: 1 },
];

const untilTask = (group, n: number, state: TaskState) =>
  eventually(async () => (await group.show()).tasks[n].state === state);

test("service_type must be standalone", async () => {
  await expect(newGroup(muster, { serviceType: "cloud" })).rejects.toThrow('the only type is "standalone"');
});

test("coordinated_job_list fixes the members, and service_leader says whose tasks have no job name", async () => {
  const group = await newGroup(muster, { coordinatedJobList: TWO_JOBS, serviceLeader: "/job:ps/task:0" });
  expect(await codeOf(group.register(2))).toBe("InvalidArgument");
  expect(await codeOf(group.xla.registerTask({ sourceTaskId: 1, incarnation: 1n }))).toBe("InvalidArgument");
  await group.xla.registerTask({ sourceTaskId: 0, incarnation: 2n ** 64n - 1n });
  expect((await group.show()).tasks.map(({ name, incarnation }) => [name, incarnation])).toEqual([
    ["w:0", 0n],
    ["w:1", 0n],
    ["ps:0", 2n ** 64n - 1n],
  ]);
});

test("heartbeat_timeout_in_ms fails a silent task, unless enable_health_check is false in so many words", async () => {
  const unchecked = await newGroup(muster, { heartbeatTimeoutInMs: 100n, enableHealthCheck: false });
  const checked = await newGroup(muster, { heartbeatTimeoutInMs: 400n });
  await unchecked.register(0);
  await checked.register(0);
  await untilTask(checked, 0, TaskState.FAILED);
  expect((await checked.show()).blame).toMatchObject({ trouble: Trouble.SILENT, tasks: [0] });
  expect(await codeOf(unchecked.beat(0))).toBe("OK");
  // With all its tasks gone, it ends by itself.
  await eventually(async () => (await checked.show()).endTime);
  expect((await endOf(checked.beat(0))).message).toContain("task:0 fell silent");
});

test("cluster_register_with_barrier makes all connect together", async () => {
  const group = await newGroup(muster, { clusterRegisterWithBarrier: true });
  const replaced = codeOf(group.register(0));
  expect((await group.untilWaiting("register")).tasks[0].state).toBe(TaskState.REGISTERING);
  const restarted = group.register(0, 2n);
  expect(await replaced).toBe("AlreadyExists");
  await Promise.all([restarted, group.register(1)]);
  expect(await group.show()).toMatchObject({ state: CoordinatorState.RUNNING, connectedCount: 2 });
});

test("cluster_register_timeout_in_ms names a task that never started, and one that was late", async () => {
  const coordinatedJobList = [{ name: "w", numTasks: 3 }];
  const group = await newGroup(muster, {
    coordinatedJobList,
    clusterRegisterWithBarrier: true,
    clusterRegisterTimeoutInMs: 1n,
  });
  expect(await endOf(group.register(0))).toMatchObject({
    code: "DeadlineExceeded",
    message: expect.stringMatching(/task:1.*task:2/),
  });
  expect(await codeOf(group.register(1))).toBe("Aborted");
  const { tasks } = await group.show();
  expect(tasks.map(({ trouble }) => trouble)).toEqual([
    Trouble.UNSPECIFIED,
    Trouble.LATE,
    Trouble.NEVER_STARTED,
  ]);
});

test("shutdown_barrier_timeout_in_ms makes all leave together, or fails them", async () => {
  const [none, patient, hasty] = await Promise.all(
    [0n, 600_000n, 1n].map((shutdownBarrierTimeoutInMs) => newGroup(muster, { shutdownBarrierTimeoutInMs })),
  );
  await Promise.all([none, patient, hasty].map((group) => group.registerBoth()));
  await none.shutDown(0);
  expect([await codeOf(none.beat(0)), await codeOf(none.shutDown(0))]).toEqual(["OK", "FailedPrecondition"]);

  const [first, poll] = [patient.shutDown(0), patient.poll(1)];
  expect((await patient.untilWaiting("shutdown")).tasks[0].trouble).toBe(Trouble.RAISED);
  await Promise.all([first, patient.shutDown(1)]);
  expect([(await poll).code, (await patient.show()).state]).toEqual(["Canceled", CoordinatorState.FINISHED]);

  expect([await codeOf(hasty.shutDown(0)), (await hasty.poll(1)).code]).toEqual(["Internal", "Internal"]);
});

test("agent_destruction_without_shutdown takes silence for a shutdown", async () => {
  const group = await newGroup(muster, { heartbeatTimeoutInMs: 200n, agentDestructionWithoutShutdown: true });
  await group.registerBoth();
  await eventually(async () => (await group.show()).state === CoordinatorState.FINISHED);
  expect((await group.show()).blame).toBeUndefined();
});

test("recoverable_jobs keep their errors to themselves, though their barriers fail", async () => {
  const group = await newGroup(muster, { coordinatedJobList: TWO_JOBS, recoverableJobs: ["w"] });
  await group.registerBoth();
  await group.report(1);
  expect([await codeOf(group.beat(0)), await codeOf(group.meet(0))]).toEqual(["OK", "Internal"]);
  expect([await codeOf(group.register(1, 2n)), await codeOf(group.beat(1, 1n))]).toEqual(["OK", "OK"]);
  await group.tf.registerTask({ sourceTask: task(0, "ps"), incarnation: 1n });
  await group.tf.reportErrorToService({ errorOrigin: task(0, "ps"), errorCode: 13 });
  expect(await codeOf(group.beat(0))).toBe("Aborted");
});

test.for([true, false])("allow_new_incarnation_to_reconnect: %s", async (allowNewIncarnationToReconnect) => {
  const config = {
    heartbeatTimeoutInMs: 2000n,
    pollForErrorFromServiceAtStartup: true,
    allowNewIncarnationToReconnect,
  };
  const group = await newGroup(muster, config);
  await group.registerBoth();
  let polled = false;
  void group.poll(0).then(() => (polled = true));
  while (!polled) await Promise.all([group.beat(0), sleep(50)]);
  expect(await codeOf(group.register(1, 2n))).toBe(allowNewIncarnationToReconnect ? "OK" : "Aborted");
  expect((await group.show()).state).toBe(
    CoordinatorState[allowNewIncarnationToReconnect ? "RUNNING" : "FAILED"],
  );
});

test("force_disable refuses every call", async () => {
  const group = await newGroup(muster, { forceDisable: true });
  for (const call of [() => group.register(0), () => group.xla.getKeyValue({ key: "k" })]) {
    expect(await endOf(call())).toMatchObject({
      code: "FailedPrecondition",
      message: expect.stringMatching(/force_disable/),
    });
  }
});

test.for([
  { flag: true, polls: true, heartbeat: "OK" },
  { flag: true, polls: false, heartbeat: "Aborted" },
  { flag: false, polls: true, heartbeat: "Aborted" },
])("poll_for_error_from_service_at_startup: %j", async ({ flag, polls, heartbeat }) => {
  const group = await newGroup(muster, { pollForErrorFromServiceAtStartup: flag });
  await group.registerBoth();
  // A second poll ends the first, which shows that one is open.
  const pair = polls ? [group.poll(0), group.poll(0)] : [];
  if (polls) expect((await Promise.race(pair)).code).toBe("Canceled");
  await group.report(1);
  if (polls)
    expect((await Promise.all(pair)).map(({ code }) => code).sort()).toEqual(["Canceled", "DataLoss"]);
  expect([await codeOf(group.beat(0)), (await group.poll(0)).code]).toEqual([heartbeat, "DataLoss"]);
});
