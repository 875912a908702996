import { beforeEach, expect, test } from "vitest";
import type { Caller } from "../../access/caller.js";
import { cancel } from "../../jobs/steer.js";
import { extend } from "../../jobs/steer-runs.js";
import { explainWait } from "../explaining/explain.js";
import { ADMIN, World } from "../testing/world.js";
import { protectKeptStarts } from "./extensions.js";

const ADA: Caller = { user: "ada", groups: [], role: "user" };
const DAY = 86_400;
const lasting = (deadlineSeconds, more = {}) => ({ pod: { deadlineSeconds }, ...more });

let world: World;
beforeEach(() => {
  world = new World();
  world.addNode("a", 2);
  world.addNode("b", 2);
});

function extendTo(seconds, jobIds, caller = ADA) {
  const steering = extend(seconds, false, world.nowMs);
  protectKeptStarts(world.state, caller, jobIds, () => seconds, world.nowMs);
  world.steer({ jobIds }, steering, caller);
}

test("a backfilled job may be extended up to the kept start, and past it only by an admin", () => {
  world.submit(lasting(600, { cpu: 2 }));
  const gang = world.submit({ cpu: 2, ranks: 2 });
  const short = world.submitAll([{ pod: { deadlineSeconds: 120, graceSeconds: 30 } }], ADA);
  const startIn = () => Number(explainWait(world.state, gang, world.nowMs)?.startTime?.seconds) - 1;
  for (const seconds of [571, 30 * DAY])
    expect(() => extendTo(seconds, short)).toThrow(
      /would delay a waiting job, .* start in 10m; only an admin/,
    );
  extendTo(570, short);
  expect(startIn()).toBe(600);
  extendTo(DAY, short, ADMIN);
  expect(startIn()).toBe(DAY + 30);
});

test("extensions are judged together, and pass while another node keeps the start", () => {
  const both = world.submitAll([lasting(600, { cpu: 2 }), lasting(600, { cpu: 2 })], ADA);
  const [waiting] = world.submitAll([{ cpu: 2 }], ADA);
  expect(() => extendTo(DAY, both)).toThrow(`would delay waiting job ${waiting}`);
  extendTo(DAY, [both[0]]);
  expect(() => extendTo(DAY, [both[1]])).toThrow(`more time for job ${both[1]}`);
});

test("a start that rests on an estimate is protected, and one that can preempt needs no protection", () => {
  world.submit({ cpu: 2 });
  world.submit({ cpu: 2, ranks: 2 });
  const short = world.submitAll([lasting(120)], ADA);
  const low = world.submitAll([lasting(120, { spec: { priorityClass: "low" } })], ADA);
  expect(world.placed()).toHaveLength(3);
  expect(() => extendTo(DAY, short)).toThrow(/would delay/);
  extendTo(DAY, low);
});

test.each([
  ["cancelled", "default"],
  ["preempted", "low"],
])("an estimated start counts the grace period of a %s job", (how, priorityClass) => {
  const slow = world.submit({ cpu: 2, ranks: 2, pod: { graceSeconds: 600 }, spec: { priorityClass } });
  const next = world.submit();
  if (how === "cancelled") world.steer({ jobIds: [slow] }, cancel(""));
  world.nowMs += 60_000;
  expect(explainWait(world.state, next, world.nowMs)?.startTime?.seconds).toBe(601n);
});
