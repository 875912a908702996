import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { LogEntrySchema } from "../../gen/muster/v1/log_service_pb.js";
import { entryLine, joinFolds } from "./audit-lines.js";

const entry = (position, folded = {}) =>
  create(LogEntrySchema, { position: BigInt(position), summary: `event ${position}`, folded });

test("neighbouring folds become one line, and a lone routine event keeps its own", async () => {
  async function* entries() {
    yield* [entry(3, { a: 3 }), entry(6, { a: 2, b: 1 }), entry(7), entry(8, { a: 1 })];
  }
  const lines = [];
  for await (const joined of joinFolds(entries()))
    lines.push(entryLine(joined)[0].trim().replace(/ +/g, " "));
  expect(lines).toEqual(["6 - (folded: 5 a, 1 b)", "7 event 7", "8 event 8"]);
});

test("a fold is shown even if nothing follows it", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  async function* entries() {
    yield entry(2, { a: 2 });
    await new Promise(() => {});
  }
  const first = joinFolds(entries()).next();
  await vi.runAllTimersAsync();
  expect((await first).value.folded).toEqual({ a: 2 });
});
