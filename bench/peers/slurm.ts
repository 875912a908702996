import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync } from "node:fs";
import { hostname, userInfo } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { freePorts } from "../../test/support/free-ports.js";
import type { Sandbox } from "../../test/support/sandbox.js";
import type { Bench } from "../harness/bench.js";
import { timed, verify } from "../harness/figures.js";
import type { Load } from "../harness/load.js";
import { debianProgram, execute } from "../harness/programs.js";

const POLL_MS = 2;
const PATIENCE_MS = 300_000;

export interface Slurm {
  /** Milliseconds from the first `sbatch` until every job is complete. */
  run(load: Load): Promise<number>;
  runArray(size: number): Promise<number>;
}

const program = (name: string): string => debianProgram(name, "slurmctld slurmd slurm-client munge");

/** With no scheduling delays and no accounting. */
function configuration({ dir }: Sandbox, [control, node]: number[], slots: number): string {
  const { username } = userInfo();
  return `ClusterName=bench
SlurmctldHost=${hostname().replace(/\..*/, "")}(127.0.0.1)
SlurmctldPort=${control}
SlurmdPort=${node}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=${username}
SlurmdUser=${username}
AuthInfo=socket=${dir}/munge.socket
StateSaveLocation=${dir}/controller
SlurmdSpoolDir=${dir}/spool
SlurmctldPidFile=${dir}/slurmctld.pid
SlurmdPidFile=${dir}/slurmd.pid
SlurmctldDebug=error
SlurmdDebug=error
MailProg=/bin/true
MpiDefault=none
MaxArraySize=10001
MaxJobCount=100000
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobCompType=jobcomp/filetxt
JobCompLoc=${dir}/completed
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=${slots}
PartitionName=all Nodes=node Default=YES State=UP
`;
}

/** A controller and one node, each with the sandbox's own MUNGE. */
export async function startSlurm(bench: Bench, slots: number): Promise<Slurm> {
  const sandbox = bench.sandbox();
  for (const name of ["controller", "spool"]) mkdirSync(sandbox.path(name));
  const completed = sandbox.write("completed", "");
  sandbox.env.SLURM_CONF = sandbox.write("slurm.conf", configuration(sandbox, await freePorts(2), slots));
  const files = ["pid", "log", "seed"].map((kind) => `--${kind}-file=${sandbox.path(`munge.${kind}`)}`);
  const key = sandbox.write("munge.key", randomBytes(128), 0o600);
  // Without --force, it refuses a socket in a directory that other users cannot enter.
  const munge = ["--foreground", "--force", `--socket=${sandbox.path("munge.socket")}`, `--key-file=${key}`];
  await sandbox.spawnProgram(program("munged"), [...munge, ...files]).printed("work thread");
  const controller = sandbox.spawnProgram(program("slurmctld"), ["-D"]);
  const node = sandbox.spawnProgram(program("slurmd"), ["-D", "-N", "node"]);
  bench.defer(() => Promise.all([controller.stop(), node.stop()]));
  const options = { env: sandbox.env, cwd: sandbox.dir };
  await node.until(async () => (await execute(program("sinfo"), ["-h"], options)).stdout.includes(" idle "));

  let turns = 0;
  async function turn(jobs: number, commandWith: (sbatch: string) => string): Promise<number> {
    const name = `turn-${++turns}`;
    const command = commandWith(`sbatch --quiet --job-name ${name} --output /dev/null --wrap true`);
    let ended: string[] = [];
    const ms = await timed(async () => {
      await execute("sh", ["-c", command], options);
      for (const end = Date.now() + PATIENCE_MS; ended.length < jobs && Date.now() < end; ) {
        await sleep(POLL_MS * (jobs > 1 ? 10 : 1));
        const lines = readFileSync(completed, "utf8").split("\n");
        ended = lines.filter((line) => line.includes(` Name=${name} `));
      }
    });
    verify("completed Slurm jobs", ended.filter((line) => line.includes("JobState=COMPLETED")).length, jobs);
    return ms;
  }
  return {
    run: ({ calls, callers }) => turn(calls, (sbatch) => `seq ${calls} | xargs -P ${callers} -I @ ${sbatch}`),
    runArray: (size) => turn(size, (sbatch) => `${sbatch} --array 1-${size}`),
  };
}
