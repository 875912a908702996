import { expect, test } from "vitest";
import { VERBS } from "../../../cmd/verbs.js";
import { useMuster } from "../../support/muster.js";

const muster = useMuster();

test.each([
  [["jbos"], 2, /Did you mean jobs/],
  [["tf-data", "worker"], 2, /unknown command "worker".*workers/],
  [["tf-data", "--limit", "0"], 2, /--limit.*whole number/],
  [["queue", "lst"], 2, /Did you mean list/],
  [["run", "--memory", "512", "--", "true"], 2, /--memory.*unit/],
  [["run", "--time", "30", "--", "true"], 2, /--time.*unit/],
  [["cancel", "--job-set", ""], 2, /cannot be empty/],
  [["cancel"], 2, /name a job/],
  [["logs"], 2, /name a job/],
  [["jobs", "--queue", "nope"], 1, /queue "nope"/],
  [["jobs", "--at", "teatime"], 2, /--at.*2h ago/],
  [["jobs", "--at", "99999"], 1, /^muster: --at: position 99999 is past/],
  [["audit", "--after", "99999"], 1, /^muster: --after: /],
  [["audit", "--kind", "jobSubmited"], 1, /^muster: --kind: .*try jobSubmitted/],
  [["usage", "--since", "1h ago", "--until", "2h ago"], 2, /--since.*later/],
  [["run", "--array", "5-1", "--", "true"], 2, /--array.*upwards/],
  [["run", "--after", "nothing", "--", "true"], 1, /--after: there is no job or job set/],
  [["run", "--priority-class", "top", "--", "true"], 1, /^muster: --priority-class: "top"/],
  [["run", "--queue", "absent", "--", "true"], 1, /^muster: --queue: .*"absent"/],
  [["run", "--output", "%A_%a.log", "--", "true"], 1, /^muster: --output: has "%A": use %j/],
  [["run", "--output", "logs/", "--", "true"], 1, /^muster: --output: "logs\/" is a folder/],
  [["queue", "create", "one", "--limit", "memory=64"], 2, /memory with its unit/],
  [["logs", "nosuchjob"], 1, /nosuchjob/],
  [["wait", "--job-set", "nosuchset"], 1, /nosuchset/],
  [["submit", "absent.yaml"], 1, /absent\.yaml/],
  [["jobs", "--token", "wrong"], 1, /token/],
])("muster %j gets one line", async (args, code, cause) => {
  const outcome = await muster.cli(args);
  expect(outcome).toEqual({ code, stdout: "", stderr: expect.stringMatching(/^muster: .*\n$/) });
  expect(outcome.stderr).toMatch(cause);
});

test("a job set's name in place of a job's, and a variable before the program, get advice", async () => {
  const { stderr } = await muster.cli(["run", "-d", "--job-set", "sweep", "--", "SEED=1", "true"]);
  expect(stderr).toMatch(/warning: .*SEED=.*put "env" before it/);
  expect((await muster.cli(["logs", "sweep"])).stderr).toContain("use --job-set");
});

test("a retry that comes before that of its dependency says so", async () => {
  const first = await muster.ok(["run", "-d", "--", "true"]);
  await muster.ok(["cancel", first]);
  const second = await muster.ok(["run", "-d", "--after", first, "--", "true"]);
  expect((await muster.cli(["retry", second])).stderr).toContain(
    `cancelled again: it depends on job ${first}`,
  );
  expect((await muster.cli(["retry", first, second])).stderr).toBe("Retrying 2 jobs.\n");
});

test("a token's lifetime can be given in years", async () => {
  expect(await muster.json(["token", "create", "ada", "--expires", "1y"])).toHaveProperty("token.expireTime");
});

test("every verb has help with examples", async () => {
  for (const [name, , load] of Object.values(VERBS).flat()) {
    const { command } = await load();
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(command.name()).toBe(name);
    expect(help, name).toMatch(/Examples:\n(.*\n)*? {2}.*muster /);
  }
});

test("with no server, a client says where it looked", async () => {
  await muster.server.stop();
  const { code, stderr } = await muster.cli(["jobs"]);
  expect(code).toBe(1);
  expect(stderr).toContain(`no server answers at ${muster.url} (connection refused)`);
});
