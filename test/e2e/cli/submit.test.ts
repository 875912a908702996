import { beforeAll, expect, test } from "vitest";
import { describeBackEnds } from "../../support/back-ends.js";
import { useMuster } from "../../support/muster.js";

const jobFile = ({ queue = "default", name = "name: main", cpu = "100m", script = "true", id = "" } = {}) => `
queue: ${queue}
jobSetId: files
jobs:
  - clientId: "${id}"
    podSpec:
      containers:
        - command: [sh, -c, "${script}"]
          image: alpine
          ${name}
          resources:
            requests: {cpu: ${cpu}, memory: 64Mi}
            limits: {cpu: ${cpu}, memory: 64Mi}
`;
const queueFile = (name) =>
  `apiVersion: armadaproject.io/v1beta1\nkind: Queue\nname: ${name}\npriorityFactor: 1\n`;

describeBackEnds("muster submit", (backEnd) => {
  const muster = useMuster(backEnd);
  beforeAll(async () => {
    await muster.startAgent({ args: ["--ignore-images"] });
  });

  test.each([
    ["an empty file", "", /empty/],
    ["a misspelt key", jobFile().replace("command", "comand"), /containers\[0\]\.comand.*command/],
    ["a missing queue", jobFile({ queue: "absent" }), /: queue: .*"absent"/],
    ["a container with no name", jobFile({ name: "" }), /podSpec\.containers\[0\]\.name: /],
    ["a bad quantity", jobFile({ cpu: "2x" }), /requests\.cpu: .*"2x" is not a quantity/],
  ])("%s is named, and nothing is stored from any file", async (_, text, cause) => {
    const files = { "queue.yaml": queueFile("unborn"), "good.yaml": jobFile(), "bad.yaml": text };
    for (const [name, content] of Object.entries(files)) muster.write(name, content);
    const { code, stdout, stderr } = await muster.cli(["submit", ...Object.keys(files)]);
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    expect(stderr).toMatch(/^muster: bad\.yaml.*\n$/);
    expect(stderr).toMatch(cause);
    expect((await muster.jobs.listJobs({})).jobs).toEqual([]);
    expect((await muster.queues.listQueues({})).queues.map(({ queue }) => queue.name)).toEqual(["default"]);
  });

  test("a queue and its job go in together, and a client id keeps the job from going in twice", async () => {
    const input = `${jobFile({ queue: "born", id: "once" })}---\n${queueFile("born")}`;
    const id = await muster.ok(["submit", "--wait", "-"], { input });
    const { number } = await muster.json(["jobs", id]);
    expect(await muster.json(["submit", "-"], { input })).toEqual({
      jobs: [{ jobId: id, duplicate: true, number }],
    });
  });

  test("--wait fails if any job does", async () => {
    const input = `${jobFile()}---${jobFile({ script: "exit 3" })}`;
    const { code, stdout, stderr } = await muster.cli(["submit", "--wait", "-"], { input });
    expect(code).toBe(1);
    expect(stdout).toMatch(/^\w+\n\w+\n$/);
    expect(stderr).toContain("2 jobs: 1 succeeded, 1 failed");
  });
});
