import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { eventually } from "../../../test/support/process.js";
import { openBench, sh, tempDir } from "../testing/bench.js";

test("env files lie between the agent's variables and the job's, and stay off the disk", async () => {
  const [bench, workingDir] = [await openBench(), tempDir()];
  writeFileSync(join(workingDir, "a.env"), "A=hunter2\nB=first\nC=file\nLANG=file\nCUDA_VISIBLE_DEVICES=9");
  writeFileSync(join(workingDir, "b.env"), "B=second");
  const env = [{ name: "C", value: "job" }];
  const { ref, stdout, start } = await bench.run({
    containers: [sh('echo "$A $B $C $LANG [$CUDA_VISIBLE_DEVICES]"', { workingDir, env })],
    envFiles: ["a.env", join(workingDir, "b.env")],
  });
  expect(stdout).toBe("hunter2 second job file []\n");
  expect(start.notes).toEqual([
    "the env file's C was not used: the job sets it",
    "the env file's CUDA_VISIBLE_DEVICES was not used: the agent sets it",
  ]);
  expect(readFileSync(join(bench.dir, "pods", `${ref.jobId}.1.0`, "pod.json"), "utf8")).not.toContain(
    "hunter2",
  );
});

test("the output file is added to, while no agent runs too", async () => {
  const [bench, workingDir] = [await openBench(), tempDir()];
  const pod = (script) => ({ containers: [sh(script, { workingDir })], outputPath: "logs/%x-%a.%r%%'s" });
  const more = { rank: 2, spec: { name: "a/b", array: { index: 7 } } };
  const path = join(workingDir, "logs", "a_b-7.2%'s");
  const { start, stderr } = await bench.run(pod("echo one >&2"), more);
  expect([start.outputFile, stderr]).toEqual([path, "one\n"]);

  const ref = bench.start(pod(`${bench.gate()}; echo two`), more);
  await bench.started(ref);
  await bench.executor.close();
  bench.release();
  await eventually(() => readFileSync(path, "utf8") === "one\ntwo\n");
  await bench.open();
  expect((await bench.exited(ref)).exitCode).toBe(0);
});

test.skipIf(!existsSync("/dev/full")).each(["echo short", "yes"])(
  "`%s` fails if its output file is full",
  async (script) => {
    const { exit } = await (await openBench()).run({ containers: [sh(script)], outputPath: "/dev/full" });
    expect(exit).toMatchObject({
      cause: Cause.OUTPUT_LOST,
      message: 'its output could not be written to "/dev/full": No space left on device',
    });
  },
);

test.each([
  [
    { containers: [sh("printf half; exit 3")] },
    /^half\nmuster: job \S+ did not succeed: exited with code 3\n$/,
  ],
  [{ containers: [{ command: ["no-such"] }] }, /^muster: .* "no-such" was not found.*\n$/],
  [{ containers: [sh("true")], envFiles: ["/no/such"] }, /^muster: .* env file "\/no\/such".*\n$/],
  [{ containers: [sh("echo fine")] }, /^fine\n$/],
])("the output file of %j ends with how it ended, once", async (pod, text) => {
  const [bench, outputPath] = [await openBench(), join(tempDir(), "out")];
  const { ref, start } = await bench.run({ ...pod, outputPath });
  await bench.executor.close();
  await bench.open();
  if (start) await bench.exited(ref);
  expect(readFileSync(outputPath, "utf8")).toMatch(text);
});

test.each([
  [undefined, 0o600],
  [0o027, 0o640],
  [0, 0o666],
])("with the umask %s, a pod's files and its output file get the mode %s", async (umask, mode) => {
  const workingDir = tempDir();
  await (await openBench()).run({
    containers: [sh("touch made", { workingDir })],
    outputPath: "logs/out",
    umask,
  });
  const modes = ["made", "logs/out", "logs"].map((name) => statSync(join(workingDir, name)).mode & 0o666);
  expect(modes).toEqual([mode, mode, mode]);
});

test.each([
  [{ envFiles: ["/no/such"] }, /env file "\/no\/such" cannot be read by .*No such file/],
  [{ envFiles: ["/dev/zero"] }, /over 64 KiB/],
  [{ outputPath: "/dev/null/x" }, /output file "\/dev\/null\/x" cannot be written/],
  [{ outputPath: "x" }, /cannot be written.*No such file/],
  [{ outputPath: "/tmp/%q" }, /"%q": use %j/],
])("a pod with %j cannot start", async (more, reason) => {
  const workingDir = join(tempDir(), "missing");
  const { exit } = await (await openBench()).run({ containers: [sh("true", { workingDir })], ...more });
  expect(exit).toMatchObject({ cause: Cause.CANNOT_START, message: expect.stringMatching(reason) });
  expect(existsSync(workingDir)).toBe(false);
});
