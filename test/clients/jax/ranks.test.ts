import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { CoordinatorState } from "../../../gen/muster/v1/coordination_pb.js";
import { CoordinatorService, TaskState } from "../../../gen/muster/v1/coordinator_service_pb.js";
import { JAX_ENV, jaxPython, untilWaiting } from "../../support/jax.js";
import { eventually, useMuster } from "../../support/muster.js";

const muster = useMuster();

function startRank(python: string, address: string, rank: number, env = {}) {
  const args = [join(import.meta.dirname, "rank.py"), address, String(rank), "2"];
  const child = muster.spawnProgram(python, args, { env: { ...JAX_ENV, ...env }, keepInput: true });
  let lines = 0;
  return {
    child,
    run(code: string): Promise<string> {
      const printed = new RegExp(`^@${lines++} (.*)@$`, "m");
      child.child.stdin?.write(`${code}\n`);
      return child.until(() => printed.exec(child.stdout)?.[1]);
    },
    async finish() {
      child.child.stdin?.end();
      return (await child.exited).code;
    },
  };
}

const create = async (...flags: string[]) =>
  (await muster.ok(["coordinator", "create", "--tasks", "2", "--heartbeat-timeout", "6s", ...flags])).split(
    "\n",
  );

describe.for(["newest", "0.9.0"] as const)("JAX %s", (version) => {
  test("in a recoverable job, the others outlive rank 0, and it rejoins", async () => {
    const python = await jaxPython(version);
    const [id, address] = await create("--recoverable");
    const coordinators = muster.client(CoordinatorService);
    const start = (rank: number) => startRank(python, address, rank, { JAX_ENABLE_RECOVERABILITY: "true" });
    const [old, other] = [start(0), start(1)];
    const meet = 'client.wait_at_barrier("meet", 60000)';
    expect(await Promise.all([old, other].map((rank) => rank.run("jax.device_count()")))).toEqual(["2", "2"]);
    await Promise.all([old.run(meet), other.run(meet), old.run('client.key_value_set("mine", "old")')]);

    await old.child.kill();
    const waiting = other.run(meet);
    await eventually(
      async () => (await coordinators.getCoordinator({ id })).tasks[0]?.state === TaskState.FAILED,
    );
    expect(await muster.ok(["coordinator", "show", id])).toMatch(/^rank 0 +failed .* killed /m);

    const rejoined = start(0);
    expect(await rejoined.run("jax.device_count()")).toBe("2");
    expect(await Promise.all([rejoined.run(meet), waiting])).toEqual(["None", "None"]);
    expect(await other.run('client.key_value_set("mine", "theirs")')).toMatch(/^ALREADY_EXISTS/);
    expect(await rejoined.run('client.key_value_set("mine", "new")')).toBe("None");
    expect(await rejoined.run('client.key_value_set("mine", "again")')).toMatch(/^ALREADY_EXISTS/);
    expect(await other.run('client.key_value_try_get("mine")')).toBe("new");
    const alive = await Promise.all(
      [rejoined, other].map((rank) => rank.run("sorted(client.get_live_nodes([0, 1]))")),
    );
    expect(alive).toEqual(["[0, 1]", "[0, 1]"]);
    expect(await Promise.all([rejoined.finish(), other.finish()])).toEqual([0, 0]);
    expect((await coordinators.getCoordinator({ id })).state).toBe(CoordinatorState.FINISHED);
  });
});

describe("the newest JAX", () => {
  test("behind a relay, ranks outlive an outage longer than their heartbeat timeout", async () => {
    const python = await jaxPython();
    const [id] = await create("--relay-only");
    const relay = muster.spawn(["relay", "--coordinator", id]);
    const address = await relay.until(() => /^\S+:\d+$/m.exec(relay.stdout)?.[0]);
    const [first, second] = [startRank(python, address, 0), startRank(python, address, 1)];
    // A failed round must carry its counter, or the next would get the same failure.
    expect(await first.run('client.wait_at_barrier("again", 1)')).toMatch(/^DEADLINE_EXCEEDED.*task:1/);
    expect(await second.run('client.wait_at_barrier("again", 1)')).toMatch(/^DEADLINE_EXCEEDED/);
    const waiting = first.run('client.wait_at_barrier("again", 6000)');
    await untilWaiting(muster.client(CoordinatorService), id, "round 1", 1);

    await muster.server.kill();
    const arriving = second.run('(client.key_value_set("k", "v"), client.wait_at_barrier("again", 6000))');
    await sleep(7000);
    await muster.start();
    expect(await Promise.all([waiting, arriving])).toEqual(["None", "(None, None)"]);
    expect(await Promise.all([first.finish(), second.finish()])).toEqual([0, 0]);
  });
});
