import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { assignmentOf, logger, sh, tempDir } from "../testing/bench.js";
import { ownAccount } from "./accounts.js";
import { resume } from "./adoption.js";

test("an adopted pod's limits are written again, into a folder that stands in for its cgroup", async () => {
  const cgroup = tempDir();
  const assignment = assignmentOf({ containers: [sh("true")], requests: { memory: "1Mi" } });
  await resume({ assignment, cgroup }, { hooks: [], accountFor: async () => ownAccount() }, logger);
  expect(readFileSync(join(cgroup, "memory.max"), "utf8")).toBe("1048576");
});
