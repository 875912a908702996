import { expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { classPathOf } from "../../support/jars.js";
import { useMuster } from "../../support/muster.js";
import { startSlurmNodes } from "../../support/slurm.js";

/** The newest whose jars could all be had from Maven Central. */
const VERSION = "23.10.1";
const OPENED = [
  "lang",
  "io",
  "nio",
  "net",
  "util",
  "util.concurrent.locks",
  "util.concurrent.atomic",
  "nio.file.spi",
];
const muster = useMuster();

test("a Nextflow pipeline scatters and gathers through sbatch", async () => {
  const [classPath] = await Promise.all([
    classPathOf(`nextflow-${VERSION}`, [`io.nextflow:nextflow:${VERSION}`]),
    startSlurmNodes(muster),
  ]);
  muster.write(
    "nextflow.config",
    "process { executor = 'slurm'; cpus = 2; memory = '500 MB'; time = '5m' }\nexecutor.queueStatInterval = '2s'\n",
  );
  muster.write(
    "main.nf",
    `process square {
  input: val n
  output: path "square-$n"
  script: "echo \\$(($n * $n)) > square-$n"
}
process total {
  input: path squares
  output: stdout
  script: "echo total \\$((\\$(cat $squares | paste -sd+))) on \\$SLURM_CPUS_PER_TASK CPUs"
}
workflow { channel.of(1, 2, 3) | square | collect | total | view }
`,
  );
  const opens = [...OPENED.map((name) => `java.${name}`), "sun.nio.ch", "sun.nio.fs"].map(
    (name) => `--add-opens=java.base/${name}=ALL-UNNAMED`,
  );
  const env = {
    NXF_HOME: muster.path("nextflow"),
    NXF_OFFLINE: "true",
    NXF_PLUGINS_DEFAULT: "false",
    NXF_DISABLE_CHECK_LATEST: "true",
    NXF_ANSI_LOG: "false",
  };
  const args = [
    ...opens,
    "-XX:TieredStopAtLevel=1",
    "-cp",
    classPath,
    "nextflow.cli.Launcher",
    "run",
    "main.nf",
  ];
  const { code, stdout, stderr } = await muster.spawnProgram("java", args, { env }).exited;
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining("total 14 on 2 CPUs")]);
  for (const number of ["1", "2", "3", "4"]) await muster.untilState(number, JobState.SUCCEEDED);
});
