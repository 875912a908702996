import { basename } from "node:path";
import { Options } from "../../../infra/formats/slurm/options.js";
import { withAllocation } from "./allocation.js";
import { runCommand } from "./command.js";
import { getJob } from "./find.js";
import { givenByVariables, notesOn, SRUN_FORMS } from "./job-options.js";
import { launchOf, runStep } from "./step.js";

/** In the job's only step, these have had their effect: the step takes the whole job. */
const OF_THE_JOB = /^(nodes|ntasks|ntasks-per-node|nodelist|exclude|gres|gpus|gpus-per-node|time)$/;
const usage = "[OPTIONS] COMMAND [ARGUMENTS]";

void runCommand(
  { name: "srun", usage, forms: SRUN_FORMS, takesCommand: true },
  async ({ options, words, connection, warn }) => {
    const { env } = process;
    if (!words[0]) throw new Error("No command given to execute");
    const jobId = options.text("jobid") ?? (env.SLURM_JOB_ID || env.SLURM_JOBID);
    if (jobId) {
      notesOn(options).forEach(warn);
      const memory = options.last("mem", "mem-per-cpu", "mem-per-gpu");
      if (memory)
        warn(`${memory.where} has no effect on a step: the job's limit holds for all its steps together`);
      const launch = launchOf(options, words, env);
      return runStep(connection(), options, { ...launch, job: await getJob(connection(), jobId) }, env);
    }
    const own = new Options(options.given.filter(({ name }) => !OF_THE_JOB.test(name)));
    const launch = launchOf(own, words, env);
    const asked = {
      program: "srun",
      name: basename(words[0]),
      options: new Options([...givenByVariables("SLURM"), ...options.given]),
    };
    return withAllocation(connection(), asked, ({ job, variables }) =>
      runStep(connection(), own, { ...launch, job }, { ...env, ...variables }),
    );
  },
);
