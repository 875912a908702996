import { beforeAll, expect, test } from "vitest";
import { MUSTER, useMuster } from "../../support/muster.js";

const muster = useMuster();
let job = "";

beforeAll(async () => {
  muster.write("bin/muster", `#!/bin/sh\nexec "${process.execPath}" "${MUSTER}" "$@"\n`, 0o755);
  job = await muster.submit("true", { jobSet: "sweep" });
  await muster.submit("true", { jobSet: "sw$(touch owned)" });
});

async function complete(line) {
  const script = `eval "$(muster completion bash)"; COMP_WORDS=(muster "$@"); COMP_CWORD=$#; _muster; echo "\${COMPREPLY[*]}"`;
  const { stdout } = await muster.spawnProgram("bash", ["-c", script, "bash", ...line.split(" ")]).exited;
  return stdout.trim();
}

test.each([
  ["expl", "explain"],
  ["queue un", "uncordon"],
  ["run --gpus 1 --ret", "--retries"],
  ["usage --by ", "queue owner"],
  ["audit --kind jobSub", "jobSubmitted"],
  ["queue show ", "default"],
  ["logs -s sw", "sweep"],
  ["run python --ret", ""],
])("bash completes %j to %j", async (line, words) => {
  expect(await complete(line)).toBe(words);
});

test("job ids come from the server, and its absence is no error", async () => {
  expect((await complete("cancel ")).split(" ")).toContain(job);
  expect((await complete("coordinator show ")).split(" ")).toContain(job);
  await muster.server.stop();
  expect(await muster.cli(["completion", "--words", "--", "cancel", ""])).toEqual({
    code: 0,
    stdout: "",
    stderr: "",
  });
});
