import { expect, onTestFinished, test } from "vitest";
import { Tpu } from "../../../gen/google/cloud/tpu/v2alpha1/tpu_pb.js";
import { ReservationService } from "../../../gen/muster/v1/reservation_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { isAlive } from "../../../infra/agent/testing/bench.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { eventually, startMuster } from "../../support/muster.js";
import { pidsIn, startHost, untilReservation } from "../../support/reservations.js";

async function start(options) {
  const muster = await startMuster(options);
  onTestFinished(() => muster.close());
  const agents = await Promise.all(["a", "b"].map((node) => startHost(muster, node, "h100-8")));
  const api = muster.client(ReservationService);
  const startupScript = `echo $$ >>${muster.dir}/$MUSTER_NODE.pids; exec sleep 600`;
  const reserve = (name, spec = {}, more = {}) =>
    api.createReservation({
      spec: { name, accelerator: "h100-8", sliceCount: 2, startupScript, ...spec },
      requestId: name,
      ...more,
    });
  const done = ({ id }) =>
    eventually(async () => {
      const operation = await api.waitReservationOperation({ operationId: id });
      return operation.endTime && operation;
    });
  const scripts = (count) =>
    Promise.all(["a", "b"].map((node) => pidsIn(muster.path(`${node}.pids`), count)));
  return { muster, agents, api, reserve, done, scripts };
}

describeBackEnds("reservations", (backEnd) => {
  test("kill -9 of the server in each state leaves no operation unfinished and no slice leaked", async () => {
    const { muster, agents, api, reserve, done, scripts } = await start(await backEnd());
    /** Crashes the server, and finds each reservation as it was. */
    async function crashIn(states) {
      const reach = () =>
        Promise.all(Object.entries(states).map(([name, state]) => untilReservation(muster, name, state)));
      await reach();
      await muster.restart("SIGKILL");
      await reach();
    }
    /** A frozen host confirms nothing, so what is under way stays under way. */
    async function crashDuring(begin, states) {
      agents[1].signal("SIGSTOP");
      const operation = await begin();
      await crashIn(states);
      agents[1].signal("SIGCONT");
      return done(operation);
    }
    const nodeIds = async () =>
      (await muster.client(Tpu).listNodes({ parent: "projects/default/locations/local" })).nodes.map(
        ({ id }) => id,
      );

    const blocker = await muster.submit(`until [ -e ${muster.path("gate")} ]; do sleep 0.1; done`);
    await muster.untilState(blocker, JobState.RUNNING);
    const created = await reserve("spot", { spot: true });
    await reserve("late", { sliceCount: 3 }, { startWithin: { seconds: 1n } });
    await reserve("never", { sliceCount: 3 });
    await crashIn({ spot: "PROVISIONING", never: "WAITING" });
    expect((await reserve("spot", { spot: true })).id).toBe(created.id);
    muster.write("gate", "");
    await crashIn({ spot: "ACTIVE", late: "FAILED" });
    const [ids, first] = [await nodeIds(), (await scripts(1)).flat()];

    const reset = await crashDuring(() => api.resetReservation({ name: "spot" }), { spot: "RESETTING" });
    expect([reset.error, first.filter(isAlive)]).toEqual(["", []]);
    expect((await scripts(2)).map((pids) => pids.map(isAlive))).toEqual([
      [false, true],
      [false, true],
    ]);
    expect([ids.length, await nodeIds()]).toEqual([2, ids]);

    await crashDuring(() => reserve("firm"), { spot: "SUSPENDING", firm: "WAITING" });
    await untilReservation(muster, "firm", "ACTIVE");
    expect((await scripts(3)).flat().filter(isAlive)).toHaveLength(2);
    await crashDuring(() => api.deleteReservation({ name: "firm", force: true }), {
      firm: "DELETING",
      spot: "SUSPENDED",
    });

    expect((await scripts(3)).map((pids) => pids.map(isAlive))).toEqual(
      [1, 2].map(() => [false, false, false]),
    );
    const whole = { containers: [{ name: "main", command: ["true"] }], requests: { cpu: "8" } };
    await muster.untilState(await muster.submit("", { spec: { pods: [whole, whole] } }), JobState.SUCCEEDED);
  });
});

test("a host that is lost during a reset suspends the reservation, and the operation says why", async () => {
  const { muster, agents, api, reserve, done, scripts } = await start({ args: ["--lease-timeout", "6s"] });
  await reserve("r");
  await untilReservation(muster, "r", "ACTIVE");
  const [[onA]] = await scripts(1);
  await agents[1].kill();
  expect((await done(await api.resetReservation({ name: "r" }))).error).toContain("node b was lost");
  expect(await untilReservation(muster, "r", "SUSPENDED")).toMatchObject({ slices: [], resources: {} });
  expect(isAlive(onA)).toBe(false);
  await muster.untilState(await muster.submit("true"), JobState.SUCCEEDED);
});
