import { expect } from "vitest";
import { gate, type Lab } from "./lab.js";

const GPUS = 6;
const BAD_TRIAL = 7;

/** Ada's `sbatch` sweep fills the lab. Bo's one job takes the first GPU that comes free. */
export async function sweepBesideOneJob(lab: Lab, trials: number): Promise<void> {
  const script = `#!/bin/bash
#SBATCH --array=1-${trials} --gres=gpu:1 --time=10
#SBATCH --output=sweep/%a.out
until [ -e all ] || [ -e "go-$SLURM_ARRAY_TASK_ID" ]; do sleep 0.3; done
echo "$(id -un) $((SLURM_ARRAY_TASK_ID ** 2))"
[ $SLURM_ARRAY_TASK_ID != ${BAD_TRIAL} ] || { echo "loss is NaN" >&2; exit 3; }`;
  const sweep = await lab.head.run("ada", "cat >sweep.sh; sbatch --parsable sweep.sh", script);
  await lab.until("ada", "squeue -h -t R | wc -l", new RegExp(`^${GPUS}$`));

  const single = await lab.as(
    "bo",
    `sbatch --parsable -G 1 -o single.out --wrap '${gate("proceed")}; srun id -un'`,
  );
  expect(await lab.as("bo", "squeue -h -o '%i %T %r'")).toBe(`${single} PENDING Resources`);
  expect(await lab.as("bo", `muster explain ${single}`)).toMatch(/no node has room.*Start: +by /s);
  await lab.as("ada", "touch go-1");
  await lab.until("bo", "squeue -h -o %T", /RUNNING/);
  expect(await lab.as("ada", "squeue -h -r -t PD | wc -l")).toBe(`${trials - GPUS}`);
  expect(await lab.as("bo", `touch proceed; muster wait ${single} >&2; cat single.out`)).toBe("bo");

  await lab.as("ada", "touch all");
  await lab.until("ada", "squeue -h", /^$/);
  const each = (line) => Array.from({ length: trials }, (_, at) => line(at + 1)).join("\n");
  expect(await lab.as("ada", `sacct -nPX -j ${sweep} -o jobid,state,exitcode`)).toBe(
    each((trial) => `${sweep}_${trial}|${trial === BAD_TRIAL ? "FAILED|3:0" : "COMPLETED|0:0"}`),
  );
  expect(await lab.as("ada", `head -qn 1 sweep/{1..${trials}}.out`)).toBe(
    each((trial) => `ada ${trial ** 2}`),
  );
  expect(await lab.as("ada", "muster explain $(muster jobs --state failed --ids)")).toMatch(
    /code 3.*loss is NaN/s,
  );
}
