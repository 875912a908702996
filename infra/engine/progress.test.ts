import { expect, onTestFinished, test, vi } from "vitest";
import { withProgress } from "./progress.js";

test("a long replay reports how far it is and how long is left, at the pace since its snapshot", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const reports: [string, boolean][] = [];
  const startMs = Date.now();
  await withProgress(
    { extent: async () => 1_000_000 },
    () => 500_000 + (Date.now() - startMs),
    (...report) => reports.push(report),
    () => vi.advanceTimersByTimeAsync(7_500),
  );
  await vi.advanceTimersByTimeAsync(5_000);
  expect(reports).toHaveLength(7);
  expect(reports.flatMap(([text, isLine]) => (isLine ? text : []))).toEqual([
    "replaying the log: 50% (position 502,000 of 1,000,000), about 8m18s left",
    "replaying the log: 50% (position 507,000 of 1,000,000), about 8m13s left",
  ]);
});
