import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { jobspecOf, SMALL_CLUSTER, subsystemOf } from "../../../domain/federation/testing/graphs.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { useMuster } from "../../support/muster.js";
import { PYTHON_ENV, pythonWith } from "../../support/python.js";

const SHARED = "shared-secret";
const muster = useMuster({ args: ["--rainbow-secret", SHARED, "--rainbow-public-satisfy"] });

/** Runs a script beside this file, and parses the last line that it prints. */
async function run(version: string, script: string, ...args: string[]) {
  const packages = [`rainbow-scheduler==${version}`, "jobspec==0.1.15", "googleapis-common-protos==1.70.0"];
  const argv = [fileURLToPath(new URL(script, import.meta.url)), muster.address, SHARED, ...args];
  const { code, stdout, stderr } = await muster.spawnProgram(await pythonWith({ packages }), argv, {
    env: PYTHON_ENV,
  }).exited;
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout.trim().split("\n").at(-1) as string);
}

async function statesIn(cluster: string) {
  return (await muster.jobs.listJobs({ owner: `rainbow:${cluster}` })).jobs.map(({ state }) => state);
}

test.each([
  ["0.0.13", { cluster: null }],
  ["0.0.16", { cluster: "site-0.0.16", state: 2 }],
])("rainbow-scheduler %s registers, submits, receives and accepts", async (version, own) => {
  const name = `site-${version}`;
  const files = [
    muster.write("graph.json", SMALL_CLUSTER),
    muster.write("io.json", subsystemOf({ type: "shm" }, "2")),
  ];
  expect(await run(version, "published.py", name, ...files)).toMatchObject({
    ...{ denied: "PERMISSION_DENIED", subsystem: 1, status: 1, too_large: [], again: [], ...own },
    jobs: [
      {
        cluster: name,
        command: "echo hello",
        nodes: 2,
        tasks: 24,
        jobspec: expect.stringContaining("resources:"),
      },
    ],
  });
  expect(await statesIn(name)).toEqual([JobState.HANDED_OVER]);
});

test("a client generated from the early dialect does the same through RequestJobs", async () => {
  const { statuses, jobid, polled, id } = await run("0.0.16", "generated.py", SMALL_CLUSTER, jobspecOf(1, 2));
  expect(statuses).toEqual([1, 3, 1, 1, 2, 0]);
  expect(polled).toEqual([jobid]);
  expect(await statesIn("early")).toEqual([JobState.HANDED_OVER]);
  const { entries } = await muster.log.listEvents({ filter: { kinds: ["jobRouted"] } });
  expect(entries[0]?.event).toMatchObject({
    requestId: id,
    area: { value: { sentTime: { seconds: 1_700_000_000n } } },
  });
});
