import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ROOT, useMuster } from "../support/muster.js";

const example = (name) => join(ROOT, "examples", name);
const HELLO = readFileSync(example("hello.yaml"), "utf8");
const muster = useMuster();
beforeAll(async () => {
  await muster.startAgent({ args: ["--ignore-images"] });
});

test.each([
  ["is empty", "", "bad.yaml: the file is empty"],
  [
    "misspells a key",
    HELLO.replace("command", "comand"),
    /bad\.yaml:10: .*\.comand: unknown key; did you mean "command"/,
  ],
  [
    "names a missing queue",
    HELLO.replace("default", "absent"),
    'bad.yaml:3: queue: queue "absent" does not exist',
  ],
  [
    "has a container with no name",
    HELLO.replace("name: hello", "name:"),
    /bad\.yaml:8: .*\.name: a container needs a name/,
  ],
  [
    "has a bad quantity",
    HELLO.replace("64Mi", "64MB"),
    /bad\.yaml:14: .*\.requests\.memory: "64MB" is not a quantity/,
  ],
])("a file that %s is named with its cause, and nothing is stored", async (_, content, message) => {
  const files = [example("queue.yaml"), example("hello.yaml"), muster.write("bad.yaml", content)];
  const { code, stdout, stderr } = await muster.cli(["submit", ...files]);
  expect(stderr).toMatch(message);
  expect([code, stdout]).toEqual([1, ""]);
  expect((await muster.jobs.listJobs({})).jobs).toEqual([]);
  expect((await muster.queues.listQueues({})).queues).toHaveLength(1);
});

test("the examples do what their comments say", async () => {
  const files = ["hello.yaml", "gang.yaml", "queue.yaml", "sweep.yaml"].map(example);
  const [hello, gang, ...sweep] = (await muster.ok(["submit", "--wait", ...files])).split("\n");
  expect(await muster.output(hello)).toBe("Hello from Muster\n");
  expect(await muster.output(gang)).toBe("rank 0 of 2\nrank 1 of 2\n");
  expect(await muster.output(sweep[2])).toBe("training with batch size 128\n");
  expect((await muster.ok(["submit", example("sweep.yaml")])).split("\n")).toEqual(sweep);
});
