import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Chain } from "./chain.js";
import { LogUnavailable, MAX_BATCH_BYTES, START } from "./log.js";
import { createMemoryLog, createMemoryStore } from "./memory.js";
import { encode, readAll, textsOf } from "./testing/helpers.js";

const fate = fc.constantFrom("stored", "stored", "duplicated", "late copy", "late", "lost", "unanswered");
const attempts = (large) =>
  fc.array(fc.record({ large, reads: fc.boolean() }), { minLength: 1, maxLength: 6 });

/** Every step of the store waits for the scheduler, which also picks when late records land. */
function unreliableStore(records, scheduler, fates) {
  const store = createMemoryStore(records);
  const later = (work) => scheduler.schedule(Promise.resolve()).then(work);
  async function send(bytes) {
    const outcome = fates.next().value;
    if (outcome.startsWith("late")) later(() => later(() => later(() => store.send(bytes))));
    if (outcome === "duplicated" || outcome === "unanswered") await later(() => store.send(bytes));
    if (["late", "lost", "unanswered"].includes(outcome)) throw new LogUnavailable(outcome);
    return await later(() => store.send(bytes));
  }
  return { ...store, send, end: () => later(store.end), fetch: (offset) => later(() => store.fetch(offset)) };
}

async function write(log, name, plan, history) {
  let head = START;
  let sure = true;
  for (const [index, { large, reads }] of plan.entries()) {
    if (reads || !sure) head = (await readAll(log, head)).at(-1)?.end ?? head;
    const text = `${name}.${index}`;
    const events = [...encode(text), ...(large ? [new Uint8Array(MAX_BATCH_BYTES)] : [])];
    const result = await log.append(head, events).catch((error) => {
      if (!(error instanceof LogUnavailable)) throw error;
    });
    history.set(text, { head, result });
    sure = result?.won;
    if (result?.won) head = result.end;
  }
}

test.for([
  { kind: "small appends", large: fc.constant(false), numRuns: 500 },
  { kind: "chunked appends", large: fc.boolean(), numRuns: 25 },
])(
  "three writers with late, lost and duplicated sends keep one history: $kind",
  async ({ large, numRuns }) => {
    const outcomes = new Set();
    const plans = fc.array(attempts(large), { minLength: 3, maxLength: 3 });
    const property = fc.asyncProperty(
      fc.scheduler(),
      plans,
      fc.infiniteStream(fate),
      async (scheduler, plans, fates) => {
        const records = [];
        const history = new Map();
        const store = unreliableStore(records, scheduler, fates);
        await scheduler.waitFor(
          Promise.all(plans.map((plan, name) => write(new Chain(store), name, plan, history))),
        );
        await scheduler.waitIdle();
        await setImmediate();

        const commits = await readAll(createMemoryLog(records));
        const texts = textsOf(commits).map(([text]) => text);
        expect(new Set(texts).size).toBe(texts.length);
        for (const [text, { head, result }] of history) {
          const at = texts.indexOf(text);
          outcomes.add(`${result?.won} ${at >= 0}`);
          if (result) expect(commits[at]?.end).toEqual(result.end);
          if (at >= 0) expect(commits[at - 1]?.end ?? START).toEqual(head);
        }
      },
    );
    await fc.assert(property, { numRuns });
    expect([...outcomes].sort()).toEqual(["false false", "true true", "undefined false", "undefined true"]);
  },
);
