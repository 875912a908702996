import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { useMuster } from "../../support/muster.js";

const muster = useMuster();

test("compiled code is kept, and replaced if it is cut short, from another build or open to others", async () => {
  await muster.ok(["jobs"]);
  const dir = muster.path("cache/muster");
  const path = join(dir, readdirSync(dir).find((name) => name.startsWith("jobs-")) ?? "");
  async function isKept() {
    const { ino } = statSync(path);
    await muster.ok(["jobs"]);
    return statSync(path).ino === ino;
  }
  expect(await isKept()).toBe(true);
  for (const spoil of [
    () => writeFileSync(path, readFileSync(path).subarray(0, 1000)),
    () => writeFileSync(path, "1", { flag: "a" }),
    () => chmodSync(path, 0o666),
  ]) {
    spoil();
    expect(await isKept()).toBe(false);
  }
});

test("a verb runs with nowhere to keep its code", async () => {
  const env = { XDG_CACHE_HOME: muster.write("a-file", "") };
  expect(await muster.cli(["queue", "list"], { env })).toMatchObject({ code: 0, stderr: "" });
});
