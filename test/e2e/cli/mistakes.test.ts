import { expect, test } from "vitest";
import { VERBS } from "../../../cmd/verbs.js";
import { useMuster } from "../../support/muster.js";

const muster = useMuster();

test.each([
  [["jbos"], 2, /Did you mean jobs/],
  [["run", "--memory", "512", "--", "true"], 2, /--memory.*unit/],
  [["run", "--time", "30", "--", "true"], 2, /--time.*unit/],
  [["cancel", "--job-set", ""], 2, /cannot be empty/],
  [["cancel"], 1, /name a job/],
  [["run", "--queue", "absent", "--", "true"], 1, /^muster: queue: .*"absent"/],
  [["logs", "nosuchjob"], 1, /nosuchjob/],
  [["wait", "--job-set", "nosuchset"], 1, /nosuchset/],
  [["submit", "absent.yaml"], 1, /absent\.yaml/],
  [["jobs", "--token", "wrong"], 1, /token/],
])("muster %j gets one line", async (args, code, cause) => {
  const outcome = await muster.cli(args);
  expect(outcome).toEqual({ code, stdout: "", stderr: expect.stringMatching(/^muster: .*\n$/) });
  expect(outcome.stderr).toMatch(cause);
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
