import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, Sandbox } from "../support/muster.js";

async function check(files) {
  const box = new Sandbox();
  onTestFinished(() => box.close());
  for (const [name, text] of Object.entries(files)) box.write(name, text);
  return box.spawnProgram(process.execPath, [join(ROOT, "scripts/check-imports.mjs"), box.dir]).exited;
}

test("imports that go down pass", async () => {
  expect(await check({ "infra/rpc/a.ts": 'import { b } from "../engine/b.js";' })).toMatchObject({ code: 0 });
});

test.each([
  [
    "up a floor",
    { "infra/log/a.ts": 'import type {\n  B,\n} from "../engine/b.js";' },
    "infra/engine is not below infra/log",
  ],
  [
    "sideways",
    { "infra/agent/a.ts": 'export * from "../doors/b.js";' },
    "infra/doors is not below infra/agent",
  ],
  ["on demand", { "cmd/support/a.ts": 'await import("../jobs/b.js");' }, "cmd/jobs is not below cmd/support"],
  [
    "of I/O in the domain",
    { "domain/jobs/a.ts": 'import fs from "node:fs";' },
    "node:fs, which domain/jobs may not use",
  ],
  ["from a new folder", { "infra/misc/a.ts": "" }, "infra/misc/a is in no folder"],
  [
    "in a circle",
    { "projections/a.ts": 'import "./b.js";', "projections/b.ts": 'import "./a.js";' },
    "a cycle: projections/a -> projections/b -> projections/a",
  ],
])("an import %s fails the lint", async (_, files, message) => {
  expect(await check(files)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
});
