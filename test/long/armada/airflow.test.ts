import { expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { useMuster } from "../../support/muster.js";
import { PYTHON_ENV, pythonWith } from "../../support/python.js";

const muster = useMuster({ args: ["--no-auth"] });

test("Airflow runs a DAG through Armada's operator, and is told why a task failed", async () => {
  // Airflow 3.2 cannot start its own API with the newest of the last four.
  const python = await pythonWith({
    packages: [
      "armada-airflow==1.1.3",
      "pydantic==2.13.*",
      "fastapi==0.136.*",
      "cadwyn==6.*",
      "svcs==25.1.0",
    ],
  });
  await muster.startAgent();
  const env = {
    ...PYTHON_ENV,
    MUSTER_ADDRESS: muster.address,
    AIRFLOW_HOME: muster.path("airflow"),
    AIRFLOW__CORE__DAGS_FOLDER: import.meta.dirname,
    AIRFLOW__CORE__LOAD_EXAMPLES: "false",
  };
  const airflow = (...args) => muster.spawnProgram(python, ["-m", "airflow", ...args], { env }).exited;
  expect(await airflow("db", "migrate")).toMatchObject({ code: 0 });

  const { stdout, stderr } = await airflow("dags", "test", "training");
  expect(stdout + stderr).toMatch(/exited with code 3(\n|\\n)loss is NaN/);
  const { jobs } = await muster.jobs.listJobs({});
  expect(jobs.map(({ name, state }) => `${name} ${JobState[state]}`)).toEqual([
    "train FAILED",
    "train FAILED",
    "prepare SUCCEEDED",
  ]);
});
