import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_POINTS, UseHistory } from "./use-history.js";

test("a history of any length stays small, and keeps its peak, its mean and its last time", () => {
  const samples = fc.array(fc.integer({ min: 1, max: 1000 }), { minLength: 1, maxLength: 900, size: "max" });
  const property = fc.property(samples, (values) => {
    const history = new UseHistory();
    for (const [second, value] of values.entries())
      history.add(second * 1000, { cpus: value, memoryBytes: BigInt(value), gpuMemoryBytes: 0n });
    const points = history.points();
    expect(points.length).toBeLessThanOrEqual(MAX_POINTS);
    expect(points.length).toBeGreaterThanOrEqual(Math.min(values.length, MAX_POINTS / 2));
    expect(Math.max(...points.map(({ memoryBytes }) => memoryBytes))).toBe(Math.max(...values));
    let from = 0;
    for (const { time, cpus, gpuLoad } of points) {
      const covered = values.slice(from, Number(time.seconds) + 1);
      expect(cpus).toBeCloseTo(covered.reduce((sum, value) => sum + value) / covered.length, 1);
      expect(gpuLoad).toBeUndefined();
      from += covered.length;
    }
    expect(from).toBe(values.length);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});
