import { expect, test } from "vitest";
import { capacityEvent } from "../../domain/capacity/decide.js";
import { record } from "../../domain/decision.js";
import { kindOf } from "../../domain/entry.js";
import { History } from "../testing/history.js";
import { readEvents, readEventsBack } from "./events.js";

function forwards({ views, position: end }, filter) {
  const entries = [];
  for (let position = 0; position < end; ) {
    const page = readEvents(views, filter, position, end);
    entries.push(...page.entries);
    position = page.position;
  }
  return entries;
}

function backwards({ views, position: end }, filter) {
  const entries = [];
  for (let newest = end; newest > 0; ) {
    const page = readEventsBack(views, filter, { newest, oldest: 1, size: 2 });
    entries.push(...page.entries);
    newest = page.position - 1;
  }
  return entries.reverse();
}

test("a node's events are its own and those of the runs on it, read in either direction", () => {
  const history = new History();
  const { world } = history;
  world.addNode("n1", 1);
  const job = world.submit({ spec: { retries: 1 } });
  const next = world.submit({ priority: -1 });
  history.catchUp();
  world.fail(job);
  world.addNode("n2", 1);
  history.catchUp(50_000);
  world.finish(job);
  history.catchUp(50_000);
  expect([world.job(job).runs.length, world.nodesOf(next)]).toEqual([2, ["n1"]]);

  const on = (name) => {
    const filter = { node: { cluster: "local", name } };
    expect(backwards(history, filter)).toEqual(forwards(history, filter));
    return forwards(history, filter)
      .map(({ event }) => kindOf(event))
      .filter((kind) => !/Accepted|Stop/.test(kind));
  };
  const run = ["nodeReported", "runLeased", "podStarted", "podExited", "runEnded"];
  expect(on("n1")).toEqual([...run, "runLeased"]);
  expect(on("n2")).toEqual([...run, "jobEnded"]);
});

test("a flood of routine events folds, and none is lost from the count", () => {
  const history = new History();
  const heard = capacityEvent({ case: "agentsHeard", value: {} });
  history.world.run(() => record(Array(5_003).fill(heard)));
  history.world.putQueue("after");
  history.catchUp();
  const lines = forwards(history, { fold: true }).map(({ position, folded }) => [
    position,
    folded?.agentsHeard,
  ]);
  expect(lines).toEqual([
    [1, undefined],
    [5_000, 4_999],
    [5_004, 4],
    [5_005, undefined],
  ]);
  expect(forwards(history, {})).toHaveLength(5_005);
});
