// The console's pages for nodes, job sets, jobs and reservations.

import { beforeAll, expect, onTestFinished, test } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { durationText, msOf } from "../../infra/support/time.js";
import { rowOf, useConsole } from "../support/console.js";
import { standInNvidia } from "../support/gpus.js";
import { eventually, freePort, Muster, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";
import { installSlurm } from "../support/slurm.js";

const muster = useMuster();
const { visit, open } = useConsole(muster);
const TPU = ["--resource", "google.com/tpu=4", "--accelerator", "v5litepod-4", "--slice", "a"];
let [ada, eve, training, tpuAgent] = [];

const run = (flags: string, script: string, who = ada) =>
  muster.ok(["run", "-d", ...flags.split(" "), "--", "sh", "-c", script], { env: who.env });
const card = (page, name: string) => page.getByRole("region", { name, exact: true });

beforeAll(async () => {
  standInNvidia(muster.path("smi"), [{ load: 0, usedMib: 2048 }, { load: 80 }, {}, { ecc: 1 }]);
  const env = { PATH: `${muster.path("smi")}:${process.env.PATH}` };
  [ada, eve, tpuAgent] = await Promise.all([
    person(muster, "ada"),
    person(muster, "eve"),
    muster.startAgent({ node: "tpu", args: TPU }),
    muster.startAgent({ node: "gpu", env, args: ["--probe-interval", "1s"] }),
    muster.ok([
      "queue",
      "create",
      "lab",
      "--owner",
      "ada",
      "--limit",
      "nvidia.com/gpu=3",
      "--max-time",
      "2h",
    ]),
  ]);
  training = await run("-q lab -n training --gpus 2 -t 1h", "sleep 600");
  await muster.untilState(training, JobState.RUNNING);
}, 120_000);

test("the map has each GPU's holder, load and health, and hides a holder from a stranger", async () => {
  const page = await open("nodes");
  await page.getByLabel("GPU 0: held and idle").waitFor();
  await page.getByLabel("GPU 2: free").waitFor();
  await page.getByLabel(/^GPU 3: faulty: uncorrected ECC/).waitFor();
  await page.getByLabel("GPU 1: held, job 1 training of ada, load 80%").click();
  await page.getByRole("heading", { name: "training" }).waitFor();

  const stranger = await open("nodes", eve.secret);
  await stranger.getByLabel("GPU 1: held, another's job", { exact: true }).waitFor();
  await stranger.getByRole("link", { name: "gpu", exact: true }).click();
  await card(stranger, "Jobs").getByText("may not watch").waitFor();
  expect(await stranger.getByRole("main").textContent()).not.toMatch(/ada|training/);
});

test("a node's page has its resources, the command line's state, and its runs now and in the past", async () => {
  const id = await run("-n on-tpus --resource google.com/tpu=4", "sleep 600");
  await muster.untilState(id, JobState.RUNNING);
  const { endPosition } = await muster.log.locateMoment({});
  const page = await open("nodes?view=list");
  await rowOf(page, "tpu", "4 / 4").getByRole("link", { name: "1" }).click();
  await card(page, "TPU").getByText("4 of 4").waitFor();
  await card(page, "Jobs").getByRole("link", { name: "on-tpus" }).waitFor();
  await muster.jobs.cancelJobs({ selector: { jobIds: [id] } });
  await muster.ok(["node", "drain", "tpu", "--reason", "new driver"]);
  await page.getByText("It is drained: new driver").waitFor();
  await card(page, "Earlier runs").getByRole("link", { name: "on-tpus" }).waitFor();

  await page.goto(`${muster.url}/console/nodes/local/tpu?at=${endPosition}`);
  await card(page, "Jobs").getByRole("link", { name: "on-tpus" }).waitFor();
  await page.getByText("No run has ended here").waitFor();
  await page.goto(`${muster.url}/console/nodes?at=${endPosition}`);
  await page.getByLabel("GPU 0: held, job 1 training of ada", { exact: true }).waitFor();
  await muster.ok(["node", "undrain", "tpu"]);
  await page.goto(`${muster.url}/console/nodes?health=troubled`);
  await card(page, "local/gpu").getByText("Out of service: GPU 3").waitFor();
  expect(await page.locator(".node").count()).toBe(1);
});

test("the queues' chart starts with GPUs, and goes by another resource or by owner", async () => {
  const id = await run("-n on-cpus --cpu 6 --selector kubernetes.io/hostname=tpu", "sleep 600", eve);
  const page = await open("queues?period=5m");
  const legend = page.locator(".chart .legend");
  await card(page, "GPU held").waitFor();
  await legend.getByText("lab 2 fair").waitFor();
  await legend.getByText("default 0 fair").waitFor();
  await rowOf(page, "lab", "nvidia.com/gpu=3 · 2h a run").waitFor();
  await page.getByText("is the largest fraction that it holds").waitFor();
  await page.getByLabel("Resource").selectOption("CPU");
  await page.getByLabel("Holder").selectOption("By owner");
  await legend.getByText("eve 6").waitFor();

  const stranger = await open("queues?by=owner", eve.secret);
  await stranger.getByText("(others) 2").waitFor();
  await muster.jobs.cancelJobs({ selector: { jobIds: [id] } });
});

test("a job has its use against its request and its time left, and one that waits its start", async () => {
  const page = await open(`jobs/${training}`);
  await card(page, "Time left")
    .getByText(/\dm.* of 1h/)
    .waitFor();
  const use = card(page, "Use against request");
  await use.getByText("GPU load 40%").waitFor();
  await use.getByText(/^CPU .* of 1 requested/).waitFor();
  await use.getByText(/^Memory .* held as its share/).waitFor();
  await card(page, "Timeline")
    .getByText(/with 2 GPUs \(\w{8}, \w{8}\)/)
    .waitFor();
  await use.getByLabel("GPU memory over time").locator("canvas").waitFor();

  const id = await run("-n next --gpus 3 -t 10m", "true");
  await page.keyboard.press("2");
  await rowOf(page, "next", "In about 5").getByRole("link", { name: "next" }).click();
  await card(page, "Estimated start")
    .getByText(/^in 5\dm/)
    .waitFor();
  await muster.jobs.cancelJobs({ selector: { jobIds: [id] } });
});

test("a job set has its progress, a grid, and its failures by cause", async () => {
  const trial = `case $MUSTER_INDEX in 1|2|3) echo "no room for $MUSTER_INDEX.5 GiB"; exit 1;; 4) printf '\\033[31mNaN\\033[0m\\n10%%\\r20%%\\r'; exit 1;; 5) sleep 600;; esac`;
  const ids = (await run("-q lab -s a/sweep -n trial --array 1-8", trial)).split("\n");
  const page = await open("jobs");
  await page.getByRole("link", { name: "a/sweep" }).first().click();
  await page.getByText("7 of 8 ended").waitFor();
  await rowOf(page, "3 jobs", "no room for 3.5 GiB").waitFor();
  expect(await rowOf(page, "1 job").locator("code").textContent()).toBe("NaN");
  expect(await card(page, "Trials").getByRole("link").allTextContents()).toEqual([..."12345678"]);
  expect(
    await card(page, "Trials")
      .getByLabel(/succeeded$/)
      .count(),
  ).toBe(3);
  await card(page, "Trials")
    .getByLabel(/running$/)
    .click();
  await page.getByRole("heading", { name: "trial[5]" }).waitFor();
  await muster.jobs.cancelJobs({ selector: { jobIds: [ids[4]] } });
  await page.goto(`${muster.url}/console/jobs/${ids[3]}`);
  expect(await page.getByRole("alert").locator("pre").textContent()).toMatch(/\n {2}\| NaN\n {2}\| 20%$/);
  await expect(eve.jobs.getJobSet({ selector: { jobSet: "a/sweep" } })).rejects.toThrow("may not watch");
});

test("a gang's page speaks of its ranks, and a retried job waits since its retry", async () => {
  const page = await open(`jobs/${await run("--gang 2", "true")}?pod=7`);
  await card(page, "Timeline").getByText("rank 1 succeeded").waitFor();
  expect(await page.getByLabel("Rank").locator("option").allTextContents()).toEqual(["Rank 0", "Rank 1"]);

  const jobId = await muster.submit("true", { spec: { cluster: "mars" } });
  const selector = { jobIds: [jobId] };
  await muster.jobs.cancelJobs({ selector });
  await page.goto(`${muster.url}/console/jobs/${jobId}`);
  await page.getByRole("button", { name: "Retry" }).waitFor();
  await muster.jobs.retryJobs({ selector });
  const { endPosition } = await muster.log.locateMoment({});
  const { requeueTime } = await muster.jobs.getJob({ jobId });
  await muster.jobs.cancelJobs({ selector });
  const { time } = await muster.log.locateMoment({ at: { at: { case: "position", value: endPosition } } });
  await page.goto(`${muster.url}/console/jobs/${jobId}?at=${endPosition}`);
  await card(page, "Waiting for")
    .getByText(durationText(msOf(time) - msOf(requeueTime)))
    .waitFor();
});

test("an allocation lists its steps", async () => {
  await installSlurm(muster);
  muster.write("steps.sh", "#!/bin/sh\nsrun -J first true\nsrun -J second sh -c 'exit 3'\n");
  const { stdout } = await muster.spawnProgram("sh", ["-c", "sbatch --parsable steps.sh"]).exited;
  const page = await open(`jobs/${stdout.trim()}`);
  await rowOf(card(page, "Steps"), "first", "succeeded").waitFor();
  await rowOf(card(page, "Steps"), "second", "Exited with code 3").waitFor();
});

test("a reservation says that its script failed, and another what it waits for", async () => {
  const flags = ["--accelerator", "v5litepod-4", "--startup-script", muster.write("setup.sh", "exit 32")];
  for (const name of ["broken", "behind"]) await muster.ok(["reservation", "create", name, ...flags]);
  const page = await open("reservations");
  await rowOf(page, "broken", "active, script failed").getByRole("link").click();
  await page.getByRole("alert").getByText("The startup script failed on tpu: exited with code 32").waitFor();
  await card(page, "Hosts").getByRole("link", { name: "tpu" }).click();
  await page.getByText("reserved", { exact: true }).waitFor();
  await page.keyboard.press("5");
  await page.getByRole("link", { name: "behind" }).click();
  await page.getByText(/Slice a is held by .*broken/).waitFor();
  for (const name of ["behind", "broken"]) await muster.ok(["reservation", "delete", name, "--force"]);
});

test("a run whose agent has gone is out of contact, on its page and on its node's", async () => {
  const id = await run("-n cut-off --resource google.com/tpu=1", "sleep 600");
  await muster.untilState(id, JobState.RUNNING);
  await tpuAgent.kill();
  await eventually(async () => (await muster.jobs.getJob({ jobId: id })).runs[0].pods[0].outOfContact);
  const page = await open(`jobs/${id}`);
  await rowOf(card(page, "Runs"), "out of contact").getByRole("link", { name: "tpu" }).click();
  await page.getByText("Its agent is not heard").waitFor();
});

test("a restored cell says that it is held, until it is let go", async () => {
  const restored = new Muster(await freePort());
  onTestFinished(() => restored.close());
  await muster.ok(["backup", restored.serverDir]);
  await restored.start();
  const page = await visit(`${restored.url}/console/#token=${restored.token}`);
  await page.getByText("This cell was restored from a backup").waitFor();
  await restored.ok(["cell", "resume", "--yes"]);
  await page.getByText("This cell was restored from a backup").waitFor({ state: "detached" });
});
