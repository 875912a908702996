import fc from "fast-check";
import { expect, test } from "vitest";
import { TfDataSharding } from "../../gen/muster/v1/tf_data_pb.js";
import { record } from "../decision.js";
import { tfDataEvent } from "./events.js";
import { REMEMBERED_CALLS } from "./relay-calls.js";
import { confirmSplits, recoverSplits } from "./splits.js";
import { Service } from "./testing/service.js";

function reading(count) {
  const service = new Service();
  return { service, client: service.join(service.job({ sharding: TfDataSharding.DYNAMIC }, [count])) };
}

const calls = (relay, ...numbers) => ({ relayed: numbers.map((call) => ({ relay, call })) });

test("splits follow the repetition that is asked for", () => {
  const { service, client } = reading(2);
  const answers = [0, 0, 0, 0, 1, 3, 1, 3, 3].map((repetition) => service.split(client, repetition));
  expect(answers).toEqual([0n, 1n, undefined, undefined, 0n, 0n, undefined, 1n, undefined]);
});

test("calls that come together share one event, and the last of them find the end", () => {
  const { service, client } = reading(3);
  expect(service.splits(client, { count: 5, sentThrough: 0 })).toEqual([0n, 1n, 2n, undefined, undefined]);
  expect(service.kinds("tfDataSplitsIssued")).toMatchObject([{ index: 0n, count: 3 }]);
  expect(service.kinds("tfDataSplitsExhausted")).toHaveLength(1);
});

test("splits are refused where there are none", () => {
  const { service, client } = reading(3);
  expect(() => service.split(service.join(service.job({})))).toThrow("not sharded dynamically");
  expect(() => service.split(client, 0, 1)).toThrow("the dataset has 1 source");
  const unsplittable = service.job({ sharding: TfDataSharding.DYNAMIC }, [], { unsplittable: "no" });
  expect(() => service.join(unsplittable)).toThrow("cannot be sharded");
});

test("a relay's call gets one answer, however often and in whatever company it is sent", () => {
  const call = fc.record({ relay: fc.constantFrom("a", "b", "c"), call: fc.integer({ min: 1, max: 12 }) });
  const group = fc.uniqueArray(call, { selector: JSON.stringify, minLength: 1 });
  fc.assert(
    fc.property(fc.array(group), (groups) => {
      const { service, client } = reading(20);
      const answers = new Map();
      for (const relayed of groups) {
        for (const [place, split] of service.splits(client, { relayed }).entries()) {
          const key = JSON.stringify(relayed[place]);
          if (!answers.has(key)) answers.set(key, answers.size < 20 ? BigInt(answers.size) : undefined);
          expect(split).toBe(answers.get(key));
        }
      }
    }),
  );
});

test("a call that is too old to be remembered is refused, and gets no second split", () => {
  const { service, client } = reading(10_000);
  service.splits(client, calls("a", ...Array.from({ length: 2 * REMEMBERED_CALLS }, (_, at) => at + 1)));
  expect(service.splits(client, calls("a", REMEMBERED_CALLS + 1))).toEqual([BigInt(REMEMBERED_CALLS)]);
  expect(() => service.splits(client, calls("a", REMEMBERED_CALLS))).toThrow("may have 4096 calls open");
});

test("a split as 0.1.0 recorded it moves the source on, and answers its call again", () => {
  const { service, client } = reading(9);
  const iterationId = BigInt(service.tell(client).iterationId);
  const old = tfDataEvent(service.pool, "tfDataSplitIssued", { iterationId, index: 4n });
  service.do(() => record([{ ...old, retryKey: `tf-data/${iterationId}/Ab-_9.z` }]));
  expect(service.splits(client, calls("Ab-_9", 36, 35))).toEqual([5n, 4n]);
});

test.each([
  ["was never sent is given out again", { through: 1, exactIn: 0 }, false, [2n, 3n, 4n, 5n], ""],
  ["was sent is not", { through: 2 }, false, [5n], ""],
  [
    "may have been sent fails its iteration",
    { through: 1 },
    false,
    [5n],
    "the server stopped while it sent 3 splits",
  ],
  [
    "another writer may have sent does too",
    { through: 1, exactIn: 7 },
    false,
    [5n],
    "3 splits, which may be lost",
  ],
  ["may have been sent is passed over with allowLoss", { through: 1 }, true, [5n], ""],
])("after a crash, a run that %s", (_what, sent, allowLoss, rest, failure) => {
  const { service, client } = reading(6);
  for (const count of [2, 3]) service.splits(client, { count, sentThrough: 0 });
  service.do(recoverSplits, sent, allowLoss);
  const after = [service.split(client), ...service.splits(client, calls("a", 1, 2, 3, 4, 5))];
  expect(after.filter((split) => split !== undefined)).toEqual(rest);
  expect(service.tell(client).failure).toMatch(failure || /^$/);
});

test("a writer with no mark trusts runs that the log confirms", () => {
  const { service, client } = reading(6);
  service.split(client);
  service.do(confirmSplits, 1);
  service.do(recoverSplits, { through: 0 }, false);
  expect([service.tell(client).failure, service.split(client)]).toEqual(["", 1n]);
});
