import { beforeAll, expect, test } from "vitest";
import { ReservationService } from "../../../gen/muster/v1/reservation_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { UsageService } from "../../../gen/muster/v1/usage_service_pb.js";
import { isAlive } from "../../../infra/agent/testing/bench.js";
import { eventually, useMuster } from "../../support/muster.js";
import { pidsIn, startHost, untilReservation } from "../../support/reservations.js";

const HOSTS = ["w0", "w1"];
const muster = useMuster();
const reservation = (...args) => muster.ok(["reservation", ...args]);
beforeAll(async () => {
  await Promise.all(HOSTS.map((node) => startHost(muster, node, "v4-16", "pod")));
});

test("a reset replaces what ran on each host, and the hosts stay", async () => {
  // Saved on Windows, and it leaves a daemon behind.
  const lines = [
    "\ufeff#!/bin/sh",
    "sleep 600 &",
    `echo $! >>${muster.dir}/$MUSTER_NODE.pids`,
    'echo "$MUSTER_SLICE $MUSTER_HOST_INDEX"',
  ];
  const script = muster.write("start.sh", lines.join("\r\n"));
  await reservation("create", "train", "--accelerator", "v4-16", "--startup-script", script, "--wait");
  const daemons = (count) => Promise.all(HOSTS.map((node) => pidsIn(muster.path(`${node}.pids`), count)));
  const hung = await muster.ok([
    "run",
    "--reservation",
    "train",
    "--no-requeue",
    "--memory",
    "256Mi",
    "-d",
    "--",
    "sh",
    "-c",
    "echo $$ >job.pids; exec sleep 600",
  ]);
  const old = [...(await daemons(1)).flat(), ...(await pidsIn(muster.path("job.pids"), 1))];
  const outsider = await muster.submit("true");
  const before = await muster.json(["reservation", "show", "train"]);
  await eventually(async () => (await muster.output(before.slices[0].hosts[1].jobId)) === "train 1\n");
  expect(old.map(isAlive)).toEqual([true, true, true]);

  await reservation("reset", "train");
  expect(old.map(isAlive)).toEqual([false, false, false]);
  expect((await daemons(2)).map(([, pid]) => isAlive(pid))).toEqual([true, true]);
  expect((await muster.untilEnded(hung)).failure.message).toBe("reservation default/local/train was reset");
  const after = await muster.json(["reservation", "show", "train"]);
  expect(after).toMatchObject({
    id: before.id,
    resources: before.resources,
    resets: 1,
    state: "RESERVATION_STATE_ACTIVE",
  });
  expect(after.slices).toMatchObject([{ name: "train", hosts: HOSTS.map((node) => ({ node })) }]);
  expect(await muster.ok(["explain", outsider])).toContain("2 nodes held by a reservation");

  expect((await muster.nodes.listNodes({})).nodes.map((node) => node.reservation)).toEqual([
    before.fullName,
    before.fullName,
  ]);
  // Only the hosts count. They have 1Gi for each CPU, and the job has less.
  const {
    rows: [{ runs, resourceHours }],
  } = await muster.client(UsageService).getUsage({});
  expect([runs, resourceHours.memory / resourceHours.cpu]).toEqual([1, expect.closeTo(2 ** 30, 0)]);

  await reservation("create", "next", "--accelerator", "v4-16", "--start-within", "1h");
  expect(await muster.ok(["explain", "next"])).toMatch(
    /It waits: .* 0 of 1\.\n.*\nSlice pod is held by default\/local\/train/,
  );
  await reservation("delete", "next");
  const { endPosition } = await muster.log.locateMoment({});
  expect((await muster.cli(["reservation", "delete", "train"])).stderr).toContain("needs force");
  await reservation("delete", "train", "--force");
  expect((await daemons(2)).flat().filter(isAlive)).toEqual([]);
  await muster.untilState(outsider, JobState.SUCCEEDED);
  expect(await muster.json(["reservation", "list"])).toEqual({});
  expect(await reservation("list", "--at", String(endPosition))).toMatch(
    /^NAME.*\ntrain +active +v4-16 +1 [^\n]*$/,
  );
});

test("by default, a job that a reset stops runs again", async () => {
  await reservation("create", "again", "--accelerator", "v4-16", "--wait");
  const script = "[ -e again.pids ] || { echo $$ >again.pids; exec sleep 600; }";
  const id = await muster.ok(["run", "-d", "--reservation", "again", "--", "sh", "-c", script]);
  await pidsIn(muster.path("again.pids"), 1);
  await reservation("reset", "again");
  const { runs } = await muster.untilState(id, JobState.SUCCEEDED);
  expect(runs.map(({ failure }) => failure?.message)).toEqual([
    "reservation default/local/again was reset",
    undefined,
  ]);
  await reservation("delete", "again", "--force");
});

test("a script that fails is shown, and the reservation stays", async () => {
  const api = muster.client(ReservationService);
  await api.createReservation({
    spec: { name: "bad", accelerator: "v4-16", startupScript: "exit $((MUSTER_HOST_INDEX * 3))" },
  });
  const { slices } = await untilReservation(muster, "bad", "ACTIVE");
  await muster.untilEnded(slices[0].hosts[1].jobId);
  expect(await reservation("show", "bad")).toMatch(/State: +active.*on w1, job \w+: exited with code 3/s);
  await reservation("delete", "bad", "--force");
});

test("draining a host with --evict suspends its reservation, though the script has ended", async () => {
  const api = muster.client(ReservationService);
  await api.createReservation({ spec: { name: "idle", accelerator: "v4-16", startupScript: "exit 1" } });
  const { slices } = await untilReservation(muster, "idle", "ACTIVE");
  for (const { jobId } of slices[0].hosts) await muster.untilEnded(jobId);
  const waiting = await muster.ok(["run", "-d", "--reservation", "idle", "--cpu", "999", "--", "true"]);
  await muster.ok(["node", "drain", "w1", "--evict"]);
  await untilReservation(muster, "idle", "SUSPENDED");
  expect((await muster.untilState(waiting, JobState.CANCELLED)).failure.message).toContain(
    "node w1 was drained",
  );
  await muster.ok(["node", "undrain", "w1"]);
  await reservation("delete", "idle");
});

test("create says why a reservation waits, and explain says that one that has ended stays so", async () => {
  const create = ["reservation", "create", "huge", "--accelerator", "v4-16", "--slices", "9"];
  expect((await muster.cli(create)).stderr).toContain("It waits: it asks for 9 slices of v4-16");
  await reservation("delete", "huge");
  await muster.cli([...create, "--start-within", "1ms", "--wait"]);
  expect(await reservation("explain", "huge")).toContain("will not start again");
  await reservation("delete", "huge");
});

test.each([
  ["run --reservation absent -- true", 'reservation "absent" does not exist'],
  ["reservation create a/b --accelerator v4-16", 'the name: "a/b" may hold only letters'],
  [
    "reservation create r --accelerator v4-61",
    '--accelerator: no agent offers "v4-61" now (on offer: v4-16)',
  ],
  [
    "reservation create r --accelerator v4-16 --slices 3 --start-within 1ms --wait",
    "is failed: it was not granted by",
  ],
])("muster %s fails with its cause", async (line, message) => {
  expect(await muster.cli(line.split(" "))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(message),
  });
});
