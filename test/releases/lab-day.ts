// A user and an agent at work, who leave a login file, payloads and an agent's directory in every state.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { eventually, type Muster } from "../support/muster.js";
import { installSlurm } from "../support/slurm.js";
import { asLoggedIn, startLabAgent } from "./answers.js";

const BOTH_STREAMS = "echo out; sleep 0.2; echo err >&2";

/** Leaves the agent dead and one job running. Gives how each job must end under a later release. */
export async function liveADay(muster: Muster) {
  const ada = asLoggedIn(muster);
  const pin = readFileSync(join(muster.serverDir, "authority.pin"), "utf8").trim();
  const input = await muster.ok(["token", "create", "ada", "--group", "vision"]);
  await muster.ok(["login", muster.address, "--tls-pin", pin], { ...ada, input });
  for (const command of [
    "queue create lab --owner ada --limit nvidia.com/gpu=4 --user-limit cpu=90% --max-time 7d",
    "queue create gone",
    "queue delete gone",
    "priority-class set urgent --priority 2000",
  ])
    await muster.ok(command.split(" "));
  await installSlurm(muster);
  const agent = await startLabAgent(muster);
  await muster.ok(["node", "drain", "gpu-1", "--gpu", "1", "--reason", "fan"]);

  const jobs = [];
  const project = dirname(muster.write("project/sent", "a file that was sent\n"));
  async function run(script: string, flags: string, output: string, exitCode = 0, runs = 1) {
    const words = [
      "run",
      "-d",
      "-q",
      "lab",
      "--cluster",
      "day",
      ...flags.split(" "),
      "--",
      "sh",
      "-c",
      script,
    ];
    const id = await muster.ok(words, { ...ada, cwd: flags.includes("--sync") ? project : "/" });
    jobs.push({ id, exitCode, runs, output });
    return id;
  }
  async function sbatch(script: string, flags: string, output: string) {
    const words = ["--parsable", "-p", "lab", "-o", "/dev/null", ...flags.split(" "), "--wrap", script];
    const options = { cwd: "/", env: { ...ada.env, WORD: "exported" } };
    const { code, stdout, stderr } = await muster.spawnProgram("sbatch", words, options).exited;
    if (code !== 0) throw new Error(stderr);
    const { id } = await muster.jobs.getJob({ jobId: stdout.trim() });
    jobs.push({ id, exitCode: 0, runs: 1, output });
    return id;
  }
  const [sent, sends] = ["cat sent; echo $KEY", "--sync --env KEY=not-a-secret"];
  const arrived = "a file that was sent\nnot-a-secret\n";

  const held = await sbatch("srun printenv WORD", "--hold -w gpu-1", "exported\n");
  const { number } = await muster.jobs.getJob({ jobId: held });
  await muster.spawnProgram("scontrol", ["release", `${number}`], ada).exited;

  // These end, and the server hears of it.
  for (const id of [
    await run(`${BOTH_STREAMS}; exit 3`, "--gpus 1 --notify start,fail", "out\nerr\n", 3),
    await run(sent, sends, arrived),
    held,
  ])
    await muster.untilEnded(id);

  // These wait, with their payloads, for a node with this label.
  const later = await muster.jobs.getJob({
    jobId: await run(sent, `${sends} --selector release=later`, arrived),
  });
  await sbatch("printenv WORD", `-w gpu-1 -d afterok:${later.number}`, "exported\n");

  // One ends while no agent runs, and one goes down with the machine.
  const wait = `trap : USR2; echo begun; until [ -e ${muster.path("go")} ]; do sleep 0.1; done`;
  const unreported = await run(`${wait}; ${BOTH_STREAMS}; exit 7`, "--time 1h", "begun\nout\nerr\n", 7);
  const lost = await run(
    "echo run $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 2 ] || sleep 1h",
    "--gpus 1 --memory 1Gi",
    "run 2\n",
    0,
    2,
  );
  for (const id of [unreported, lost]) {
    await muster.untilState(id, JobState.RUNNING);
    await eventually(async () => (await muster.output(id)) !== "");
  }
  await muster.ok(["extend", unreported, "--time", "2h"], ada);
  await muster.ok(["signal", unreported, "USR2"], ada);
  await agent.kill();
  muster.write("go", "");
  const pods = join(muster.agentDir("gpu-1"), "pods");
  const status = join(
    pods,
    readdirSync(pods).find((key) => key.startsWith(unreported)),
    "status",
  );
  await eventually(() => /^over /m.test(readFileSync(status, "utf8")));
  return { pin, port: muster.port, jobs };
}
