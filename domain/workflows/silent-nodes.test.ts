import { create } from "@bufbuild/protobuf";
import { beforeEach, expect, test } from "vitest";
import { NodeSpecSchema } from "../../gen/muster/v1/capacity_pb.js";
import { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../gen/muster/v1/spec_pb.js";
import { cancel } from "../jobs/steer.js";
import { requeue } from "../jobs/steer-runs.js";
import { markHeard, reportNodes } from "./agent-reports.js";
import { expireLease, removeNode } from "./silent-nodes.js";
import { ADMIN, World } from "./testing/world.js";

let world: World;
beforeEach(() => {
  world = new World();
  world.addNode("a", 8, { machineId: "m", bootId: "1" });
});

/** A job that runs on node a, with room for it on node b. */
function running(spec = {}) {
  const id = world.submit({ spec });
  world.report(id, 0, { start: {} });
  world.addNode("b", 8);
  return id;
}

const expire = (most = false) => world.run((state, context) => expireLease(state, context, "a", 0, most));
const remove = () => world.run((state) => removeNode(state, ADMIN, { cluster: "local", name: "a" }, "burnt"));

test.each([
  [{}, "a"],
  [{ requeue: Requeue.ONCE_STOPPED }, "a"],
  [{ requeue: Requeue.NEVER, retries: 2 }, "a"],
  [{ requeue: Requeue.ALWAYS }, "b"],
  [{ retries: 1 }, "b"],
])(
  "past the lease, a job with %j is on node %s, but nothing moves while most agents are silent",
  (spec, node) => {
    const id = running(spec);
    expire(true);
    expect(world.nodesOf(id)).toEqual(["a"]);
    expire();
    expect(world.nodesOf(id)).toEqual([node]);
    expect(world.state.capacity.nodes.has("local/a")).toBe(node === "a");
  },
);

test("an agent that returns after its lease has its true result recorded", () => {
  const id = running();
  expire();
  world.run((state, context) => markHeard(state, context, "a"));
  world.finish(id);
  expect(world.job(id)).toMatchObject({ state: JobState.SUCCEEDED, runs: [{ attempt: 1 }] });
});

test("requeue gives up a silent run, even of a job that is never queued again by itself", () => {
  const id = running({ requeue: Requeue.NEVER });
  expire();
  world.steer({ jobIds: [id] }, requeue("dead"));
  expect(world.nodesOf(id)).toEqual(["b"]);
  expect(world.job(id).runs[0].failure).toMatchObject({
    cause: Cause.REQUEUED,
    message: "requeued by admin: dead",
  });
});

test("only a silent node can be removed", () => {
  const id = running();
  expect(remove).toThrow(/is in contact/);
  expire();
  remove();
  expect(world.nodesOf(id)).toEqual(["b"]);
});

test("a cancelled job ends after the lease, marked as unconfirmed", () => {
  const id = running();
  world.steer({ jobIds: [id] }, cancel(""));
  expire(true);
  expect(world.job(id)).toMatchObject({
    state: JobState.CANCELLED,
    runs: [{ pods: [{ exit: { unconfirmed: true } }] }],
  });
});

test("a new agent takes over a node with runs only once its machine has restarted", () => {
  const id = running();
  expire();
  const arrive = (machineId, bootId) => () =>
    world.run((state) =>
      reportNodes(state, { cluster: "local", agentId: "new", incarnation: "1" }, [
        create(NodeSpecSchema, { name: "a", machineId, bootId }),
      ]),
    );
  expect(arrive("m", "1")).toThrow(/may still be alive.*node remove a/);
  expect(arrive("another", "2")).toThrow(/may still be alive/);
  arrive("m", "2")();
  expect(world.nodesOf(id)).toEqual(["b"]);
});
