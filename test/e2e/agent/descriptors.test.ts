import { expect, test } from "vitest";
import { MUSTER, useMuster } from "../../support/muster.js";

const muster = useMuster();

test("a descriptor that the agent inherited does not reach its jobs", async () => {
  const flags = ["--address", muster.address, "--dir", muster.agentDir("heir"), "--run-as", "self"];
  const script = 'exec 200<"$0" "$@"';
  const file = muster.write("private", "the agent's");
  muster.spawnProgram("bash", ["-c", script, file, process.execPath, MUSTER, "agent", ...flags]);
  const job = await muster.submit("[ -e /dev/fd/1 ] && [ ! -e /dev/fd/200 ] && echo closed");
  await muster.untilEnded(job);
  expect(await muster.output(job)).toBe("closed\n");
});
