import { readFileSync } from "node:fs";
import { fromBinary } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import {
  CoordinatedTaskState,
  CoordinationServiceErrorSchema,
} from "../../../gen/coordination/tensorflow_pb.js";
import { BarrierErrorSchema, TaskState } from "../../../gen/coordination/xla_pb.js";
import { CoordinatorService } from "../../../gen/muster/v1/coordinator_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { codeOf, dial, endOf, newGroup, task } from "../../support/coordination.js";
import { eventually, useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

const muster = useMuster();
const bytes = (text: string) => new TextEncoder().encode(text);
const text = (kv?: { value: Uint8Array }) => new TextDecoder().decode(kv?.value);

test.for(["tf", "xla"] as const)("the key-value store, in the %s dialect", async (dialect) => {
  const store = (await newGroup(muster))[dialect];
  const put = (key: string, value: string, allowOverwrite = false) =>
    store.insertKeyValue({ kv: { key, value: bytes(value) }, allowOverwrite });
  const waiting = store.getKeyValue({ key: "/d//b/" });
  expect(await codeOf(store.tryGetKeyValue({ key: "d/b" }))).toBe("NotFound");
  await Promise.all([put("d/b", "1"), put("d/a/x", "2"), put("d", "3"), put("dd", "text")]);
  expect((await waiting).kv).toMatchObject({ key: "/d//b/", value: bytes("1") });
  expect([await codeOf(put("d/b", "1")), await codeOf(put("d/b", "5", true))]).toEqual([
    "AlreadyExists",
    "OK",
  ]);
  expect(text((await store.incrementKeyValue({ key: "d/b", increment: -7n })).kv)).toBe("-2");
  expect(await codeOf(store.incrementKeyValue({ key: "dd", increment: 1n }))).toBe("FailedPrecondition");
  expect(await codeOf(store.incrementKeyValue({ key: "d", increment: 2n ** 63n - 1n }))).toBe("OutOfRange");
  expect((await store.getKeyValueDir({ directoryKey: "/d/" })).kv.map(({ key }) => key)).toEqual([
    "d/a/x",
    "d/b",
  ]);
  await store.deleteKeyValue({ key: "d" });
  const left = await Promise.all(["d", "d/a/x", "dd"].map((key) => codeOf(store.tryGetKeyValue({ key }))));
  expect(left).toEqual(["NotFound", "NotFound", "OK"]);
  expect(await codeOf(put("k/".repeat(33), ""))).toBe("InvalidArgument");
});

test("large values are stored up to a limit, and stay out of the audit", async () => {
  const { xla } = await newGroup(muster);
  const put = (size: number) =>
    xla.insertKeyValue({ kv: { key: `${size}`, value: new Uint8Array(size).fill(7) } });
  await put(2 ** 21);
  expect((await xla.getKeyValue({ key: `${2 ** 21}` })).kv?.value.length).toBe(2 ** 21);
  expect(await codeOf(put(2 ** 24 + 1))).toBe("ResourceExhausted");
  const audit = await muster.ok(["audit", "--json", "--kind", "keySet"]);
  expect([audit.includes(`"key":"${2 ** 21}"`), audit.includes('"value"')]).toEqual([true, false]);
});

test("a barrier's rounds pass, time out, are cancelled and are got wrong", async () => {
  const { meet, registerBoth, untilWaiting, tf, id } = await newGroup(muster);
  await registerBoth();
  expect(await Promise.all([meet(0), meet(1), meet(1)].map(codeOf))).toContain("OK");

  const timedOut = await endOf(meet(0, 1n, 0n));
  expect(timedOut).toMatchObject({
    code: "DeadlineExceeded",
    message: expect.stringMatching(/b::1.*1 of 2.*Missing: \S+task:1$/),
  });
  expect(fromBinary(BarrierErrorSchema, timedOut.payloads.BarrierError)).toMatchObject({
    barrierId: "b",
    counter: 1n,
  });
  expect(await endOf(meet(1, 1n))).toEqual(timedOut);
  expect(await muster.ok(["coordinator", "show", id])).toMatch(
    /Came late: +rank 1\n +Because: +rank 1 was late/,
  );
  expect([await codeOf(meet(0, 0n)), await codeOf(meet(0, 3n))]).toEqual(["Internal", "Internal"]);

  const cancel = (counter: bigint) => tf.cancelBarrier({ barrierId: "b", sourceTask: task(1), counter });
  const mistakes = [
    [() => cancel(2n), "Canceled"],
    [() => meet(1, 9n), "Internal"],
    [
      () => tf.barrier({ barrierId: "b", sourceTask: task(1), counter: 4n, tasks: [task(1)] }),
      "InvalidArgument",
    ],
    [() => tf.resetTask({ sourceTask: task(1) }).then(() => meet(1, 5n)), "OK"],
  ] as const;
  for (const [at, [act, code]] of mistakes.entries()) {
    const waiting = codeOf(meet(0, BigInt(2 + at)));
    await untilWaiting(`round ${2 + at}`);
    await codeOf(act());
    expect(await waiting).toBe(code);
  }
  expect(await codeOf(cancel(2n))).toBe("FailedPrecondition");
});

test("a new incarnation fails the task, its barriers and every poll, and a reset clears that", async () => {
  const group = await newGroup(muster);
  expect([await codeOf(group.beat(0)), (await group.poll(0)).code]).toEqual([
    "InvalidArgument",
    "FailedPrecondition",
  ]);
  await group.registerBoth();
  const waiting = endOf(group.meet(0));
  await group.untilWaiting('"b"');
  expect([await codeOf(group.register(1)), await codeOf(group.beat(1, 2n))]).toEqual(["OK", "Aborted"]);
  expect(await waiting).toMatchObject({
    code: "Internal",
    message: expect.stringMatching(/task:1 was restarted/),
  });
  const { payloads } = await group.poll(0);
  expect(
    fromBinary(CoordinationServiceErrorSchema, payloads.CoordinationServiceError).sourceTask,
  ).toMatchObject(task(1));
  const [state] = (await group.tf.getTaskState({ sourceTask: [task(1)] })).taskState;
  expect(state).toMatchObject({
    state: CoordinatedTaskState.TASKSTATE_ERROR,
    errorCode: 10,
    incarnation: 1n,
  });

  for (const n of [0, 1]) await group.tf.resetTask({ sourceTask: task(n) });
  await group.registerBoth();
  expect([await codeOf(group.beat(1)), (await group.show()).blame]).toEqual(["OK", undefined]);
});

test("watches and GetAliveTasks follow the tasks, and a client of another coordinator is refused", async () => {
  const { xla, tf, untilWaiting } = await newGroup(muster, { recoverableJobs: ["w"] });
  const { versionNumber } = await xla.watchTasks({ versionNumber: -1n });
  const changed = tf.watchJobState({ jobName: "w", versionNumber });
  const { serviceIncarnation } = await xla.registerTask({ sourceTaskId: 1, incarnation: 11n });
  expect((await changed).taskState.map(({ state }) => state)).toEqual([
    TaskState.DISCONNECTED,
    TaskState.CONNECTED,
  ]);
  await xla.registerTask({ sourceTaskId: 0, incarnation: 10n });

  const alive = xla.getAliveTasks({ requestingTaskId: 1, taskIds: [1, 0] });
  await untilWaiting("GetAliveTasks");
  await xla.reportErrorToService({ sourceTaskId: 0, errorCode: 13, errorMessage: "oops" });
  expect(await alive).toMatchObject({ aliveTaskIds: [1], incarnations: [11n] });
  expect(await codeOf(tf.getAliveTasks({ requestingTask: task(1), tasks: [task(0)] }))).toBe(
    "InvalidArgument",
  );

  const stranger = await endOf(
    xla.tryGetKeyValue({ incarnations: { serviceIncarnation: serviceIncarnation - 1n } }),
  );
  expect([stranger.code, Object.keys(stranger.payloads).sort()]).toEqual([
    "Internal",
    ["CoordinationServiceError", "ServiceMismatchError"],
  ]);
});

test("WaitForAllTasks gives everyone all the devices in order", async () => {
  const { tf, registerBoth, untilWaiting } = await newGroup(muster);
  await registerBoth();
  const share = (n: number) =>
    tf.waitForAllTasks({ sourceTask: task(n), deviceInfo: Uint8Array.of(10, 1, n) });
  const first = share(1);
  await untilWaiting("WaitForAllTasks");
  for (const { deviceInfo } of await Promise.all([share(0), first]))
    expect([...deviceInfo]).toEqual([10, 1, 0, 10, 1, 1]);
  expect(await codeOf(tf.reportErrorToTask({}))).toBe("Unimplemented");
});

test("fail ends every waiting call with the reason, and only for the coordinator's owner", async () => {
  const { id, meet, poll, tf, registerBoth, register, untilWaiting } = await newGroup(muster);
  await registerBoth();
  const calls = [endOf(meet(0)), poll(1), endOf(tf.getKeyValue({ key: "never" }))];
  await untilWaiting('"b"');
  const ada = await person(muster, "ada");
  for (const args of [
    ["coordinator", "fail"],
    ["coordinator", "show"],
    ["relay", "--coordinator"],
  ]) {
    expect((await muster.cli([...args, id], { env: ada.env })).stderr).toContain("does not belong to");
  }
  expect((await ada.connection.client(CoordinatorService).listCoordinators({})).coordinators).toEqual([]);
  expect(await muster.ok(["coordinator", "list"])).toContain(id);

  await muster.ok(["coordinator", "fail", id, "--reason", "hung 100% é"]);
  for (const { message } of await Promise.all(calls))
    expect(message).toBe("admin failed the coordinator: hung 100% é");
  expect(await codeOf(register(0))).toBe("FailedPrecondition");
  expect(await muster.ok(["coordinator", "show", id])).toMatch(/^rank 1 .* late /m);
  expect(await muster.ok(["coordinator", "list"])).not.toContain(id);
});

test("a coordinator comes from a file, keeps its port and keys through a crash, and is deleted", async () => {
  const file = muster.write("c.txtpb", '\ufeff# one\r\ncoordinated_job_list { name: "w" num_tasks: 1 }\r\n');
  const [id, address] = (await muster.ok(["coordinator", "create", "--config", file])).split("\n");
  await dial(address).tf.insertKeyValue({ kv: { key: "k", value: bytes("v") } });
  await muster.restart("SIGKILL");
  expect(text((await eventually(() => dial(address).tf.tryGetKeyValue({ key: "k" }))).kv)).toBe("v");
  expect(await muster.json(["coordinator", "delete", id])).toMatchObject({
    state: "COORDINATOR_STATE_STOPPED",
  });
  expect((await muster.cli(["coordinator", "delete", id])).stderr).toContain("has already ended");
});

test("each rank of a JAX job gets a relay and JAX's variables, and hears at once of another's exit", async () => {
  await muster.startAgent({ args: ["--resource", "nvidia.com/gpu=4"] });
  const script = `echo $JAX_COORDINATOR_ADDRESS $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $JAX_LOCAL_DEVICE_IDS > rank$MUSTER_RANK
    trap "" TERM; until [ -e exit$MUSTER_RANK ]; do sleep 0.05; done; exit 3`;
  const jobId = await muster.ok([
    "run",
    "--detach",
    "--gang",
    "2",
    "--gpus",
    "2",
    "--jax",
    "--",
    "sh",
    "-c",
    script,
  ]);
  const [first, second] = await Promise.all(
    [0, 1].map((rank) =>
      eventually(() => /(\S+) (.*)\n/.exec(readFileSync(muster.path(`rank${rank}`), "utf8")) ?? false),
    ),
  );
  expect([first[2], second[2]]).toEqual(["0/2 0,1", "1/2 0,1"]);
  const ranks = [first, second].map(([, address]) => dial(address).xla);
  await Promise.all(ranks.map((rank, sourceTaskId) => rank.registerTask({ sourceTaskId, incarnation: 1n })));
  const poll = endOf(ranks[0].pollForError({}));
  muster.write("exit1", "");
  expect((await poll).message).toMatch(/task:1 failed: exited with code 3/);
  muster.write("exit0", "");
  await muster.untilState(jobId, JobState.FAILED);
  expect(await muster.ok(["explain", jobId])).toContain("first failure: rank 1 failed: exited with code 3");
  expect(await muster.ok(["audit", "--job", jobId])).toContain("failed: rank 1 failed");
});
