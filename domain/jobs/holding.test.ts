import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { beforeEach, expect, test } from "vitest";
import { HoldKind } from "../../gen/muster/v1/explanation_pb.js";
import { Outcome } from "../../gen/muster/v1/spec_pb.js";
import type { Caller } from "../access/caller.js";
import { record } from "../decision.js";
import { explainWait } from "../workflows/explaining/explain.js";
import { World } from "../workflows/testing/world.js";
import { beginDue, HOLD, RELEASE } from "./holding.js";
import { cancel } from "./steer.js";

const ADA: Caller = { user: "ada", groups: [], role: "user" };
let world: World;
beforeEach(() => {
  world = new World();
  world.addNode("a", 4);
});

const kindsOf = (id) => explainWait(world.state, id, world.nowMs)?.holds.map(({ kind }) => kind);

test("a held job holds up nobody, and its owner cannot lift an admin's hold", () => {
  world.putQueue("open", { userOwners: ["ada"] });
  const [held, next] = world.submitAll([{ queue: "open", spec: { held: true } }, { queue: "open" }], ADA);
  expect([world.placed(), kindsOf(held)]).toEqual([[next], [HoldKind.HELD]]);
  world.steer({ jobIds: [held] }, HOLD);
  world.steer({ jobIds: [held] }, HOLD, ADA);
  expect(kindsOf(held)).toEqual([HoldKind.HELD_BY_OTHER]);
  expect(() => world.steer({ jobIds: [held] }, RELEASE, ADA)).toThrow("held by admin");
  expect(world.steer({ jobIds: [held, next] }, RELEASE)).toEqual([held]);
  expect(world.placed().sort()).toEqual([held, next]);
});

test("holding any member of a waiting gang holds it all, and frees the room that was kept", () => {
  const running = world.submit({ cpu: 3 });
  const gang = world.submitMany(2, { cpu: 2, spec: { gang: { id: "g", size: 2 } } });
  world.steer({ jobIds: [gang[1]] }, HOLD);
  const small = world.submit();
  world.finish(running);
  expect([world.placed(), kindsOf(gang[0])?.[0]]).toEqual([[small], HoldKind.HELD]);
  world.finish(small);
  world.steer({ jobIds: gang }, RELEASE);
  expect(world.placed()).toEqual(gang);
});

test("a job starts at its begin time, and a cancelled one sets no alarm", () => {
  const startMs = world.nowMs;
  const [past, soon, later] = [-1, 5000, 9000].map((ms) =>
    world.submit({ spec: { beginTime: timestampFromMs(startMs + ms) } }),
  );
  expect([world.placed(), kindsOf(soon)]).toEqual([[past], [HoldKind.START_TIME]]);
  expect(beginDue(world.state.jobs, world.nowMs)).toEqual({ events: [], nextMs: startMs + 5000 });
  expect(world.plan([{ spec: { held: true } }])[0].holds[0].kind).toBe(HoldKind.HELD);
  world.steer({ jobIds: [later] }, cancel(""));
  world.nowMs = startMs + 5000;
  world.run(({ jobs }, { nowMs }) => record(beginDue(jobs, nowMs).events));
  expect([world.placed(), beginDue(world.state.jobs, world.nowMs).nextMs]).toEqual([[past, soon], Infinity]);
  expect(world.replayed().jobs.early.size).toBe(0);
});

test("a wait for a start ends with the start, or with a job that never starts", () => {
  const follow = (value) =>
    world.submit({ spec: { after: [{ on: { case: "jobId", value }, outcome: Outcome.START }] } });
  const [server, dropped] = [world.submit(), world.submit({ spec: { held: true } })];
  const [client, orphan] = [follow(server), follow(dropped)];
  expect(world.placed()).toEqual([server]);
  world.report(server, 0, { start: {} });
  const late = follow(server);
  world.steer({ jobIds: [dropped] }, cancel(""));
  world.fail(server);
  expect(world.placed().sort()).toEqual([client, orphan, late]);
});
