// What test/clients/slurm/check.py leaves out.

import { existsSync, readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { eventually, useMuster } from "../../support/muster.js";
import { MUSTER } from "../../support/sandbox.js";
import { startSlurmNodes } from "../../support/slurm.js";

const muster = useMuster({ args: ["--notify-command", "cat >> mail"] });
beforeAll(() =>
  Promise.all([
    startSlurmNodes(muster, ["n1"]),
    muster.startAgent({
      node: "n2",
      args: [
        "--resource",
        "nvidia.com/gpu=2",
        "--label",
        "nvidia.com/gpu.product=NVIDIA-A100",
        "--label",
        "disk=nvme",
      ],
    }),
  ]),
);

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
  const { stdout } = await shell(
    `sbatch --parsable -W -n11 -o wide.out --mail-type=END --mail-user=ada@lab.test --wrap '${wrap}'`,
  );
  expect(read("wide.out")).toBe("6,5 2\n");
  await eventually(() => existsSync(muster.path("mail")) && read("mail").endsWith("\n"));
  expect(JSON.parse(read("mail"))).toMatchObject({
    recipient: "ada@lab.test",
    job: { number: Number(stdout) },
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

test("muster submit reads a batch script from standard input", async () => {
  muster.write(
    "piped.sh",
    "#!/bin/sh\n#SBATCH -c2 -a 7 -o piped.out\necho $SLURM_CPUS_PER_TASK $SLURM_ARRAY_TASK_ID\n",
  );
  expect(await shell(`cat piped.sh | ${MUSTER} submit --wait -`)).toMatchObject({ code: 0 });
  expect(read("piped.out")).toBe("2 7\n");
});

test("features, GPU types, --qos and --exclusive decide what a job gets, and its limit can be raised", async () => {
  const { stdout, stderr } = await shell(`set -e
    for options in "-C nvme" "-C disk=nvme&NVIDIA-A100" --gres=gpu:a100:1; do srun -Q $options printenv SLURMD_NODENAME; done
    whole=$(sbatch --parsable -w n2 --exclusive --qos=low -t 5 -o /dev/null --wrap 'sleep 600')
    until [ $(squeue -h -j $whole -o %t) = R ]; do sleep 0.2; done
    other=$(sbatch --parsable -w n2 --qos=low --wrap true)
    squeue -h -j $other -o %t
    scontrol update JobId=$whole TimeLimit=+10
    squeue -h -j $whole -o %l
    ${MUSTER} jobs $whole --json | grep -o '"priorityClass": *"low"' | tr -d ' '
    scancel $other $whole`);
  expect([stdout, stderr]).toEqual(['n2\nn2\nn2\nPD\n15:00\n"priorityClass":"low"\n', ""]);
});

test("a killed srun leaves no task in its job, and no job of its own", async () => {
  const killing = (name) => `srun sh -c 'echo $$ > ${name}; exec sleep 600' &
    until [ -s ${name} ] && sleep 1; do sleep 0.1; done; kill -9 $!`;
  muster.write(
    "killer.sh",
    `#!/bin/bash\n${killing("task")}\nwhile kill -0 $(cat task); do sleep 0.1; done
    until sacct -nP -o ExitCode -j $SLURM_JOB_ID.0 | grep 0:9; do sleep 0.3; done\n`,
  );
  expect(await shell("sbatch -W -o /dev/null killer.sh")).toMatchObject({ code: 0 });

  await shell(killing("own"));
  const [{ id }] = (await muster.jobs.listJobs({ pageSize: 1 })).jobs;
  const { failure } = await muster.untilState(id, JobState.CANCELLED);
  expect(failure?.message).toContain("srun or salloc was killed");
});

test("a job waits while it is held, until its begin time, and for another's start", async () => {
  const { stdout, stderr } = await shell(`set -e
    reach() { until [ "$(squeue -h -j $1 -t all -o %t)" = $2 ]; do sleep 0.3; done; }
    held=$(sbatch --parsable --hold -o /dev/null --wrap 'sleep 600')
    follower=$(sbatch --parsable -d after:$held -o /dev/null --wrap true)
    late=$(sbatch --parsable --begin=now+1hour --wrap true)
    sbatch -Q --wait --begin=now+2 -o /dev/null --wrap true
    squeue -h -j $held,$follower,$late -o %r
    ${MUSTER} explain $follower | grep -o 'must start first' | uniq
    scontrol release $held
    reach $follower CD
    scontrol requeuehold $held
    reach $held PD
    squeue -h -j $held -o %r
    ${MUSTER} release $held > /dev/null
    reach $held R
    scancel $held $late`);
  expect([stdout, stderr]).toEqual([
    "JobHeldUser\nDependency\nBeginTime\nmust start first\nJobHeldUser\n",
    "Released 1 job.\n",
  ]);
});

test("in an array's first task, its own id means that task, and ID_* the array", async () => {
  const array = (target) => `job=$(sbatch --parsable -W -a 0-1%1 -o first-%a.out --wrap '
    [ $SLURM_ARRAY_TASK_ID = 1 ] || { squeue -h -j $SLURM_JOB_ID -o %K; scancel ${target}; sleep 600; }')
    sacct -nPX --array -o State -j $job`;
  const { stdout } = await shell(
    `${array("$SLURM_JOB_ID")}; cp first-0.out own; ${array('"$SLURM_ARRAY_JOB_ID"_*')}`,
  );
  expect(stdout).toBe("CANCELLED\nCOMPLETED\nCANCELLED\nCANCELLED\n");
  expect(read("own")).toMatch(/^0\n.*this task alone/);
});

test("a task gets srun's environment and its own GPUs' names, on the named node and another", async () => {
  const show = `sh -c 'echo "$A|$B|$C|$SLURM_JOB_GPUS|$SLURM_STEP_GPUS|$SLURM_JOB_NODELIST"'`;
  muster.write(
    "unset.sh",
    `#!/bin/sh\n#SBATCH -N2 -w n2 --gres=gpu:2 -o unset.out\necho $SLURMD_NODENAME $SLURM_JOB_GPUS; unset A
    srun ${show}; srun -n1 --export=NONE --gres=gpu:1 ${show}; srun -n1 --export=C ${show}\n`,
  );
  await shell("A=a B=b C=c sbatch -W unset.sh");
  expect(read("unset.out").split("\n")).toEqual([
    "n2 0,1",
    ...["|b|c|0,1|0,1", "|b|c|0,1|0,1", "|||0,1|0", "||c|0,1|0,1"].map((line) =>
      expect.stringContaining(`${line}|n`),
    ),
    "",
  ]);
});

test("a login shell finds the installed commands, and still reads BASH_ENV", async () => {
  muster.write("home/.bash_profile", "PATH=/usr/bin:/bin\n");
  muster.write("modules", "LOADED=yes\n");
  muster.write(
    "login.sh",
    "#!/bin/bash -l\n#SBATCH -a 0 -o login-%x\n\necho $LINENO $LOADED; command -v srun\n",
  );
  await shell(
    `export BASH_ENV=$PWD/modules; sbatch -W -J a --export=ALL,HOME=$PWD/home login.sh; ${MUSTER} submit -w login.sh`,
  );
  for (const name of ["login-a", "login-login.sh"])
    expect(read(name)).toContain(`4 yes\n${muster.path("slurm-bin/srun")}\n`);
});

test("sbatch --wait and srun say why a job or a task could not start", async () => {
  muster.write("typo.sh", "#!/bin/bsh\ntrue\n", 0o755);
  const { stderr } = await shell(
    "sbatch -W typo.sh; srun -Q ./typo.sh; sbatch -W -o /dev/null -D nope --wrap true",
  );
  expect(stderr).toMatch(
    /^sbatch: .*interpreter.*"\/bin\/bsh"\nsrun: .*interpreter.*\/bin\/bsh.*\n.*nope" does not exist/,
  );
});

test("listings show held memory, a begin time, priority, nodes and partitions", async () => {
  const { stdout, stderr } = await shell(`set -e
    ran=$(sbatch --parsable -W -o /dev/null --wrap true)
    sacct -nPX -o ReqMem,CPUTime -j $ran
    scontrol show job $ran | grep -o 'MinMemoryNode=.*'
    late=$(sbatch --parsable --begin=2099-01-02T03:04:05 --nice=5 -x n9 --time-min=1 -o '$X.out' --wrap true)
    squeue -h -j $late -o '%S %Q'
    squeue -j $late -o %all | head -1 | cut -d'|' -f1,3
    scontrol -o show node n2; scontrol -o show partition
    scancel $late`);
  expect(stdout.split("\n")).toEqual([
    expect.stringMatching(/^[1-9]\d*[MG]\|\d\d:\d\d:\d\d$/),
    expect.stringMatching(/^MinMemoryNode=[1-9]/),
    "2099-01-02T03:04:05 -5",
    "JOBID|ARRAY_JOB_ID",
    expect.stringMatching(/^NodeName=n2 .*disk=nvme.* Gres=gpu:2 /),
    expect.stringMatching(/^PartitionName=default .* Nodes=n\[1-2\] State=UP/),
    "",
  ]);
  expect(stderr).toMatch(/--time-min has no effect.*\n.*"\$X" is not expanded.*\n.*no node "n9"\n$/);
});

test("scancel says that another's job is not yours", async () => {
  const token = (await muster.ok(["token", "create", "eve"])).trim();
  const { stderr } = await shell(
    `job=$(sbatch --parsable -H --wrap true); MUSTER_TOKEN=${token} scancel $job; scancel $job`,
  );
  expect(stderr).toMatch(/^scancel: error: job \d+ is not yours/);
});

test("a terminal is told the short numbers", async () => {
  muster.write("held.sh", "#!/bin/sh\n#SBATCH -H -a 1-3\ntrue\n");
  const { stdout } = await shell(`script -qc '${MUSTER} submit held.sh > ids' /dev/null; scancel -n held.sh`);
  expect([stdout, read("ids")]).toEqual([
    expect.stringMatching(/^Submitted 3 jobs \(\d+-\d+\)\.\r\n$/),
    expect.stringMatching(/^(\w{26}\n){3}$/),
  ]);
});

test.each([0, 3])("a script that exits %i after its --signal is out of time", async (code) => {
  muster.write("warned.sh", `#!/bin/sh\ntrap 'exit ${code}' USR1\ntouch trapped-${code}\nsleep 600 & wait\n`);
  const { stdout } = await shell(`job=$(sbatch --parsable -t 10 --signal=B:USR1@60 -o /dev/null warned.sh)
    until [ -e trapped-${code} ] && [ $(squeue -h -j $job -o %t) = R ]; do sleep 0.1; done
    scancel -b -s USR1 $job
    ${MUSTER} wait $job > /dev/null; sacct -nPX -o State -j $job`);
  expect(stdout).toBe("TIMEOUT\n");
});

test.concurrent.for([
  ["--deadline=noon", "use --time"],
  ["--begin=someday", "not a time"],
  ["-d afterok:999999", "no job 999999"],
  ["--gres=gpu:3", "no node has"],
  ["--gres=gpu:h100:1", '"h100"'],
  ["-N3", "needs 3 nodes"],
  ["-N2 -x n1", "can have 1"],
  ["-o '~/x.out'", '--output: "~" is not expanded'],
  ["-e '$HOME/x.err'", '--error: "$HOME" is not expanded'],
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

test("a server with no notify command says so to whoever asks for notices", async () => {
  await muster.server.stop();
  await muster.start([]);
  const { stderr } = await shell(`sbatch -H --mail-type=END --wrap true; ${MUSTER} run -d --notify end true`);
  expect(stderr).toMatch(/^sbatch: warning: .*--notify-command\nmuster: warning: .*--notify-command\n/);
});
