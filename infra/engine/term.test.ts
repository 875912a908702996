import { expect, test, vi } from "vitest";
import { submitJobs } from "../../domain/jobs/submit.js";
import { ADMIN, newJob, World } from "../../domain/workflows/testing/world.js";
import { START } from "../log/log.js";
import { createMemoryLog } from "../log/memory.js";
import { ignore } from "../support/async.js";
import { idFactory } from "../support/ids.js";
import { createLogger } from "../support/logger.js";
import { createMemoryReadModels } from "./read-models.js";
import { Term } from "./term.js";

/** Submits two jobs in turn, by a clock that makes all work look slow, and whose timers wait for `ring`. */
async function submitTwoSlowly(nodes: number) {
  const world = new World();
  for (let index = 0; index < nodes; index++) world.addNode(`n${index}`, 1);
  let nowMs = 0;
  const timers: (() => void)[] = [];
  const term = new Term(
    {
      log: createMemoryLog(),
      models: createMemoryReadModels(),
      logger: createLogger({ level: "silent" }),
      now: () => (nowMs += 40),
      newId: idFactory(),
      defer: setImmediate,
      after(delayMs, work) {
        if (delayMs < 1_000) timers.push(work);
        return ignore;
      },
    },
    { state: world.state, head: START, timeMs: 0, onCommit: ignore, onEnd: ignore },
  );
  for (const job of [newJob(), newJob()])
    await term.execute(ADMIN, ({ jobs }, context) => submitJobs(jobs, context, { jobs: [job] }));
  const ring = () => {
    for (const work of timers.splice(0)) work();
  };
  return { world, ring };
}

test("in a large cell, calls are answered while chores rest after a long step, and then chores go on", async () => {
  const { world, ring } = await submitTwoSlowly(500);
  expect(world.placed()).toHaveLength(1);
  ring();
  await vi.waitFor(() => expect(world.placed()).toHaveLength(2));
});

test("in a small cell, chores do not rest", async () => {
  const { world } = await submitTwoSlowly(2);
  expect(world.placed()).toHaveLength(2);
});
