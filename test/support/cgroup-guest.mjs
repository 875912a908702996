// Runs inside the kernel that test/long/cgroups.test.ts boots, and prints what it saw.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import { AssignmentSchema } from "../../dist/gen/muster/v1/agent_service_pb.js";
import { Ledger } from "../../dist/infra/agent/ledger.js";
import { openProcessExecutor } from "../../dist/infra/agent/process/open.js";
import { processTable } from "../../dist/infra/agent/supervisor/processes.js";
import { createLogger } from "../../dist/infra/support/logger.js";

const logger = createLogger();
const HOG = "tail /dev/zero";
const gate = (name) => `until [ -e /mnt/${name} ]; do sleep 0.5; done`;
const read = (path) => readFileSync(path, "utf8").trim();

async function until(probe) {
  for (let tries = 0; !probe(); tries++) {
    if (tries > 3000) throw new Error(`never true: ${probe}`);
    await sleep(100);
  }
  return probe();
}

async function openAgent() {
  const ledger = new Ledger(logger);
  const executor = await openProcessExecutor({ dir: "/mnt/agent", logger, runAs: "self" }, ledger);
  const report = (jobId) => ledger.reports().find(({ ref }) => ref.jobId === jobId);
  return {
    executor,
    start(jobId, script) {
      const pod = {
        containers: [{ command: ["sh", "-c", script] }],
        requests: { cpu: "2500m", memory: "32Mi" },
      };
      ledger.assign(executor, create(AssignmentSchema, { ref: { jobId, runId: "1" }, pod }));
      return until(() => report(jobId).start ?? report(jobId).exit);
    },
    async exit(jobId) {
      const { cause, exitCode, message } = await until(() => report(jobId).exit);
      return { cause, exitCode, message };
    },
  };
}

let agent = await openAgent();
const seen = { enforcement: agent.executor.nodes()[0].enforcement };
const look =
  "c=$(cut -d: -f3 /proc/self/cgroup); cd /sys/fs/cgroup$c; echo $c $(cat memory.max cpu.weight) >/mnt/saw";
const daemon = "(env -i setsid sh -c 'echo $$ >/mnt/daemon; exec sleep 600' >/dev/null 2>&1 &)";
await agent.start("neighbour", `${look}; ${daemon}; ${gate("done")}`);
await agent.start("hog", HOG);
seen.hog = await agent.exit("hog");

await agent.start("later", `${gate("away")}; ${HOG}`);
await agent.executor.close();
writeFileSync("/mnt/away", "");
await until(() => read("/sys/fs/cgroup/unit/pod-later.1.0/cgroup.procs") === "");
agent = await openAgent();
seen.hogWithNoAgent = await agent.exit("later");
seen.hogToldAgain = await agent.exit("hog");

await until(() => existsSync("/mnt/daemon") && read("/mnt/daemon"));
writeFileSync("/mnt/done", "");
seen.neighbour = await agent.exit("neighbour");
seen.neighbourSaw = read("/mnt/saw");
seen.daemonLives = processTable().info(Number(read("/mnt/daemon"))) !== undefined;
const files = readdirSync("/sys/fs/cgroup", { recursive: true });
seen.cgroups = files
  .filter((path) => path.endsWith("/cgroup.procs"))
  .map(dirname)
  .sort();
await agent.executor.close();
console.log(`SEEN ${JSON.stringify(seen)}`);
