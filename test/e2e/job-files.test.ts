import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ROOT, useMuster } from "../support/muster.js";

const example = (name) => join(ROOT, "examples", name);
const HELLO = readFileSync(example("hello.yaml"), "utf8");
const muster = useMuster();
beforeAll(async () => {
  await muster.startAgent();
});

test.each([
  ["is empty", "", "bad.yaml: the file is empty"],
  [
    "misspells a key",
    HELLO.replace("command", "comand"),
    /bad\.yaml:9: .*\.comand: unknown key; did you mean "command"/,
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
    /bad\.yaml:13: .*\.requests\.memory: "64MB" is not a quantity/,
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

test("a queue file changes a queue that exists only with --replace", async () => {
  const submit = (...flags) => muster.cli(["submit", example("queue.yaml"), ...flags]);
  const stored = async () =>
    (await muster.queues.listQueues({})).queues.find(({ queue }) => queue.name === "vision").queue;
  await submit();
  const created = await stored();
  expect(await submit()).toMatchObject({ code: 0 });
  expect(await stored()).toEqual(created);

  await muster.queues.updateQueue({ queue: { ...created, userOwners: ["ada", "bo"], cordoned: true } });
  const refused = {
    code: 1,
    stderr: expect.stringMatching(/queue\.yaml:5: .*userOwners, cordoned.*--replace/),
  };
  expect(await Promise.all([submit(), submit("--dry-run")])).toMatchObject([refused, refused]);
  expect(await stored()).toMatchObject({ userOwners: ["ada", "bo"], cordoned: true });
  expect(await submit("--replace")).toMatchObject({ code: 0 });
  expect(await stored()).toMatchObject({ userOwners: [], cordoned: false });
});
