// What test/clients/slurm/check.py leaves out.
import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { useMuster } from "../../support/muster.js";
import { startSlurmNodes } from "../../support/slurm.js";

const muster = useMuster();
beforeAll(() => startSlurmNodes(muster));

const shell = (line: string) => muster.spawnProgram("bash", ["-c", line]).exited;
const read = (name: string) => readFileSync(muster.path(name), "utf8");

test("a script saved on Windows runs through muster submit, and muster run refuses it", async () => {
  const lines = [
    "\ufeff#!/bin/bash",
    "#SBATCH --gres=gpu:2 -o win.out",
    'echo "$SLURM_GPUS_ON_NODE"',
    "#SBATCH -N2",
    "",
  ];
  muster.write("win.sh", lines.join("\r\n"), 0o755);
  const { code, stdout, stderr } = await muster.cli(["submit", "--wait", "win.sh"]);
  expect([code, stderr]).toEqual([0, expect.stringContaining("win.sh:4: this directive has no effect")]);
  expect([read("win.out"), await muster.output(stdout.trim())]).toEqual(["2\n", "2\n"]);
  for (const words of [["./win.sh"], ["bash", "win.sh"]])
    expect(await muster.cli(["run", "--", ...words])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("muster submit"),
    });
});

test("background steps share out the GPUs, and one that does not fit waits", async () => {
  muster.write(
    "steps.sh",
    `#!/bin/bash
#SBATCH -n3 --gres=gpu:2 -o steps.out
module ok > function
for step in 1 2 3; do
  srun --exact -n1 --gres=gpu:1 sh -c 'mkdir gpu-$CUDA_VISIBLE_DEVICES && echo $CUDA_VISIBLE_DEVICES >> used
    until [ -e used ] && [ $(wc -l < used) -ge 2 ]; do sleep 0.1; done; rmdir gpu-$CUDA_VISIBLE_DEVICES' &
done
wait
srun -n2 --gpus-per-task=1 -o own-%t printenv CUDA_VISIBLE_DEVICES
srun -n1 false || true
`,
  );
  const { code, stdout } = await shell(
    'module() { echo "$1"; }; export -f module; sbatch --parsable --wait steps.sh',
  );
  expect([code, read("function"), read("own-0"), read("own-1")]).toEqual([0, "ok\n", "0\n", "1\n"]);
  expect(read("used")).toMatch(/^(0\n1|1\n0)\n[01]\n$/);
  const { stdout: states } = await shell(`sacct -nP -o State -j ${stdout.trim()}`);
  expect(states).toBe(`${"COMPLETED\n".repeat(6)}FAILED\n`);
});

test("a job takes as many nodes as its tasks need, and its ranks get no launcher's variables", async () => {
  const wrap = "echo $SLURM_TASKS_PER_NODE $SLURM_JOB_NUM_NODES $RANK$WORLD_SIZE";
  const { stdout } = await shell(`sbatch --parsable -W -n11 -o wide.out --mail-type=END --wrap '${wrap}'`);
  expect(read("wide.out")).toBe("6,5 2\n");
  expect(await muster.jobs.getJob({ jobId: stdout.trim() })).toMatchObject({
    state: JobState.SUCCEEDED,
    spec: { notify: { end: true, start: false } },
  });
});

test("singleton and aftercorr wait, and an array's waiting tasks share a row", async () => {
  const { stdout, stderr } = await shell(`set -e
    first=$(sbatch --parsable -J chain -o /dev/null --wrap 'sleep 600')
    second=$(sbatch --parsable -J chain -d singleton -a 0-2,5%2 --wrap true)
    third=$(sbatch --parsable -d aftercorr:$second -a 1 --wrap true)
    squeue -h -j $second,$third -o '%K %r'
    scancel $third $second $first`);
  expect([stdout, stderr]).toEqual(["0-2,5%2 Dependency\n1 Dependency\n", ""]);
});

test.concurrent.for([
  ["--hold", "--dependency"],
  ["-d afterok:999999", "no job 999999"],
  ["--gres=gpu:3", "no node has"],
  ["--gres=gpu:h100:1", '"h100"'],
  ["-C fast", '"fast"'],
  ["-o %q.out", '--output: has "%q"'],
])("sbatch %s is refused", async ([options, cause], { expect }) => {
  const { code, stdout, stderr } = await shell(`sbatch ${options} --wrap true`);
  expect([code === 0, stdout, stderr]).toEqual([false, "", expect.stringContaining(cause as string)]);
});

test("install leaves a real Slurm's commands alone", async () => {
  muster.write("real/squeue", "real");
  expect(await muster.cli(["slurm", "install", "real"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("real Slurm"),
  });
  expect(read("real/squeue")).toBe("real");
});
