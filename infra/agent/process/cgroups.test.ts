// A folder stands in for the kernel's files here.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { PodSchema } from "../../../gen/muster/v1/spec_pb.js";
import { CgroupMeter } from "../supervisor/meters.js";
import { logger, tempDir } from "../testing/bench.js";
import { claimCgroup, createCgroup, inheritedCgroup } from "./cgroups.js";

function folderOf(files, dir = tempDir()) {
  mkdirSync(dir, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text as string);
  return dir;
}

const contentsOf = (dir) =>
  Object.fromEntries(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), "utf8")]));

test.each([
  ["0::/unit/muster-agent\n", "cpu memory\n", "+memory +cpu"],
  ["0::/unit/muster-agent\n", "memory pids\n", "+memory"],
  ["0::/unit/muster-agent\n", "cpu\n", undefined],
  ["0::/unit/other\n", "cpu memory\n", undefined],
  ["0::/unit\n", "cpu memory\n", undefined],
  ["4:memory:/unit/muster-agent\n0::/\n", "cpu memory\n", undefined],
])("an agent in %j, with the controllers %j, turns on %j", (membership, controllers, turnedOn) => {
  const mount = tempDir();
  const unit = folderOf({ "cgroup.controllers": controllers }, join(mount, "unit"));
  expect(claimCgroup(logger, inheritedCgroup(membership, mount))).toBe(turnedOn && unit);
  expect(contentsOf(unit)["cgroup.subtree_control"]).toBe(turnedOn);
  expect(readdirSync(mount)).toEqual(["unit"]);
});

test("a pod's cgroup holds its requests", () => {
  const given = tempDir();
  folderOf({ "cpu.weight": "", "memory.oom.group": "" }, join(given, "pod-k"));
  const path = createCgroup(given, "k", create(PodSchema, { requests: { cpu: "2500m", memory: "1Mi" } }));
  expect(contentsOf(path)).toEqual({
    "memory.max": "1048576",
    "memory.oom.group": "1",
    "cpu.weight": "250",
  });
});

test.each([
  ["oom 0\noom_kill 0\n", undefined],
  ["oom 1\noom_kill 3\n", "ran out of memory: it asked for 8Mi, and its peak was 8Mi"],
  [
    "oom 0\noom_kill 1\n",
    "was killed when the node ran out of memory: it asked for 8Mi, and its peak was 2Mi",
  ],
])("the events %j mean %j", (events, meaning) => {
  const path = folderOf({ "memory.events": events, "memory.current": "2097152\n", "cgroup.procs": "0\n7\n" });
  const meter = new CgroupMeter(path, 8 * 2 ** 20);
  expect([meter.check(), meter.pids()]).toEqual([meaning, [7]]);
});
