import { installSlurm } from "../../test/support/slurm.js";
import type { Row } from "../harness/bench.js";
import { median } from "../harness/figures.js";

const SHAPES = 16;

export const row: Row = {
  async run(bench) {
    const muster = await bench.muster();
    await installSlurm(muster);
    const script = muster.write("job.sh", "#!/bin/sh\n#SBATCH --time=5 --mem=1G\ntrue\n");

    /** With no node, every job waits. */
    async function time(
      program: string,
      args: string[],
      isRight: (stdout: string) => boolean,
    ): Promise<number> {
      const times: number[] = [];
      while (times.length < bench.size(3, 5)) {
        const startMs = performance.now();
        const { code, stdout, stderr } = await muster.spawnProgram(program, args).exited;
        times.push(performance.now() - startMs);
        if (code !== 0 || !isRight(stdout)) throw new Error(`${program} exited with ${code}: ${stderr}`);
      }
      return median(times);
    }
    let stored = 0;
    const sbatch = () => time("sbatch", [script], (stdout) => stdout === `Submitted batch job ${++stored}\n`);
    const squeue = () => time("squeue", ["-h"], (stdout) => stdout.split("\n").length === stored + 1);
    await bench.measure("Node with nothing to do, from start to exit", "ms", () =>
      time(process.execPath, ["-e", ""], () => true),
    );
    await bench.measure("`sbatch`, from start to exit", "ms", sbatch, { atMost: 150 });
    await bench.measure("`squeue`, from start to exit", "ms", squeue, { atMost: 150 });

    const { spec } = await muster.jobs.getJob({ jobId: "1" });
    const [pod] = spec?.pods ?? [];
    if (!spec || !pod) throw new Error("the first job has no pod");
    const jobs = Array.from({ length: 10_000 - stored }, (_, index) => ({
      spec: {
        ...spec,
        name: `trial-${index}`,
        pods: [{ ...pod, requests: { cpu: `${1 + (index % SHAPES)}` } }],
      },
    }));
    stored += (await muster.jobs.submitJobs({ jobs })).jobs.length;
    await bench.measure("`squeue` of 10,000 waiting jobs, each with its reason", "ms", squeue, {
      atMost: 1000,
    });
  },
};
