import { once } from "node:events";
import { fstatSync } from "node:fs";
import { join } from "node:path";
import { quoted } from "../../domain/refusal.js";
import { plural } from "../../domain/text.js";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { type Agent, startAgent } from "../../infra/agent/agent.js";
import { findRuntime } from "../../infra/agent/images/runtime.js";
import { SELF } from "../../infra/agent/process/run-as.js";
import { type Connection, connect } from "../../infra/client/connection.js";
import { consoleLink } from "../../infra/console/door.js";
import type { Work } from "../../infra/formats/work-file.js";
import type { Server } from "../../infra/server/server.js";
import { createLogger, type Logger } from "../../infra/support/logger.js";
import { adminTokenPath } from "../../infra/support/paths.js";
import { jobTitle, statusText } from "../jobs/describe.js";
import { conclude, followJobs } from "../jobs/follow.js";
import { cancelStuck } from "../jobs/stuck.js";
import { imageOptions, mountOption, runtimeOption } from "../nodes/image-options.js";
import { Misuse } from "../support/failure.js";
import { untilSignal } from "../support/lifecycle.js";
import { examples } from "../support/options/help.js";
import {
  collectPairs,
  collectQuantities,
  parseMemory,
  parseQuantityText,
} from "../support/options/parsers.js";
import { note } from "../support/output/print.js";
import { idsOf, submitWork } from "../support/submit-work.js";
import { doubtsAboutNames, warn, warnAboutWork } from "../support/warnings.js";
import { serveCommand, startServing } from "./serve.js";

const INTERRUPTED = 130;
const READ_BY_OTHERS = 0o044;
const FAREWELL_MS = 5000;

const devCommand = serveCommand("dev")
  .description(
    "Start a server and an agent on this machine, submit the files, and show their jobs' progress and output. " +
      "Stopping it stops the running jobs, and they start afresh with the next dev.",
  )
  .argument("[file...]", "job and queue files")
  .option("--exit", "run the files' jobs alone, then stop, and exit 0 only if all succeeded")
  .option("--replace", "let a queue file overwrite the settings of a queue that exists")
  .optionsGroup("The agent:")
  .addOption(runtimeOption())
  .addOption(mountOption())
  .option("--ignore-images", "take jobs that name an image, and run their commands on this machine")
  .option("--cpu <n>", "CPUs to offer (default: detected)", parseQuantityText)
  .option("--memory <quantity>", "memory to offer, such as 64Gi (default: detected)", parseMemory)
  .option("--resource <name=quantity>", "offer another resource, such as nvidia.com/gpu=4", collectQuantities)
  .option("--label <key=value>", "a label for jobs to select", collectPairs)
  .addHelpText(
    "after",
    examples([
      ["muster dev", 'run until Ctrl-C; "muster run" in another terminal finds it'],
      ["muster dev --exit examples/hello.yaml", "run one file's jobs, then stop"],
    ]),
  );

type DevFlags = ReturnType<typeof devCommand.opts>;

/** A closed terminal or pipe must stop the jobs too, or they would go on unseen. */
function untilStopped(): Promise<unknown> {
  process.stdout.removeAllListeners("error").on("error", () => {});
  return Promise.race([untilSignal(["SIGINT", "SIGTERM", "SIGHUP"]), once(process.stdout, "error")]);
}

async function startLocalAgent(server: Server, connection: Connection, flags: DevFlags, logger: Logger) {
  const { cpu, memory, resource: resources, label: labels } = flags;
  const dir = join(server.dir, "agent");
  return startAgent({
    connection,
    logger,
    dir,
    cpu,
    memory,
    resources,
    labels,
    ...imageOptions(flags),
    runAs: SELF,
  });
}

/** A command that was written for a container can do harm outside one, and its job would wait for ever. */
async function runtimeFor({ jobs, locate }: Work, flags: DevFlags): Promise<DevFlags["runtime"]> {
  for (const [index, { spec }] of jobs.entries()) {
    const containers = spec?.pods.flatMap((pod) => [...pod.initContainers, ...pod.containers]);
    const image = containers?.find((container) => container.image)?.image;
    if (!image) continue;
    const runtime = await findRuntime(imageOptions(flags).runtime);
    if (runtime) return runtime.name;
    throw new Error(
      `${locate(`jobs[${index}]`)}: the image ${quoted(image)} cannot be run here, with no Podman, Docker or Apptainer in use. To run its command on this machine itself, add --ignore-images`,
    );
  }
  return flags.runtime;
}

/** Before the agent starts, which would take up the jobs that an earlier "dev" left. */
async function storeWork(
  server: Server,
  connection: Connection,
  flags: DevFlags,
  work: Work,
): Promise<string[]> {
  for (const job of work.jobs) job.attached = true;
  const jobIds = idsOf(await submitWork(connection, work, flags.replace));
  const left = flags.exit ? await server.setAsideAllBut(jobIds) : 0;
  if (left > 0) note(`Leaving ${plural(left, "earlier job")} for a "muster dev" without --exit.`);
  return jobIds;
}

/** Gives the exit code that the jobs have earned. */
async function runJobs(connection: Connection, jobIds: string[], signal: AbortSignal): Promise<number> {
  if (jobIds.length === 0) return 0;
  const output = jobIds.length > 1 ? "labelled" : "plain";
  const jobs = await followJobs(connection, { jobIds }, { progress: true, attached: true, output, signal });
  return signal.aborted ? INTERRUPTED : conclude(jobs);
}

/** The link that signs in holds the admin token, which must not go to a file that other users can read. */
function consoleLine({ address, adminToken, dir }: Server): string {
  const stderr = fstatSync(process.stderr.fd);
  return adminToken && stderr.isFile() && stderr.mode & READ_BY_OTHERS
    ? `The console: ${consoleLink(address, undefined)}, with the token in ${adminTokenPath(dir)}`
    : `The console, signed in: ${consoleLink(address, adminToken)}`;
}

async function attend(
  server: Server,
  agent: Agent,
  connection: Connection,
  flags: DevFlags,
  jobIds: string[],
) {
  const over = new AbortController();
  const failed = Promise.race([server.failed, agent.failed]).then((error) => Promise.reject(error));
  const stopped = untilStopped().then(() => (flags.exit ? INTERRUPTED : 0));
  const worked = agent.ready.then(async () => {
    note(`Muster is running at ${server.address}, with its state in ${server.dir}`);
    // The output of --exit is often kept by a CI system.
    if (!flags.exit) note(consoleLine(server));
    else await cancelStuck(connection, jobIds);
    const code = await runJobs(connection, jobIds, over.signal);
    if (flags.exit || over.signal.aborted) return code;
    note('In another terminal, try "muster run -- hostname". Ctrl-C stops Muster and its jobs.');
    return stopped;
  });
  return Promise.race([failed, stopped, worked]).finally(() => over.abort());
}

/** Stops the agent's jobs, and says what becomes of them. If the server has failed, that is the news. */
async function stopAgent(agent: Agent, connection: Connection): Promise<void> {
  const [client, call] = [connection.client(JobService), { timeoutMs: FAREWELL_MS }];
  const request = { allOwners: true, states: [JobState.LEASED, JobState.RUNNING], pageSize: 1000 };
  const before = await client.listJobs(request, call).catch(() => undefined);
  await agent.close({ stopJobs: true, reason: '"muster dev" was stopped' });
  for (const { id: jobId } of before?.jobs ?? []) {
    const job = await client.getJob({ jobId }, call).catch(() => undefined);
    if (!job) return;
    if (job.state === JobState.FAILED) note(`Job ${jobTitle(job)} ${statusText(job)}`);
    if (job.state === JobState.QUEUED)
      note(
        `Job ${jobTitle(job)} was stopped and queued again: the next "muster dev" runs it from the start.`,
      );
  }
}

export const command = devCommand.action(async (files, flags) => {
  if (flags.exit && files.length === 0) throw new Misuse("--exit needs a file whose jobs to wait for");
  const reader = files.length > 0 ? await import("../../infra/formats/work-file.js") : undefined;
  const work = await reader?.readWorkFile(...files);
  warn(doubtsAboutNames(flags.resource));
  // An agent that is told its runtime offers it from the start.
  if (work && !flags.ignoreImages) flags.runtime = await runtimeFor(work, flags);
  if (work) warnAboutWork(work);
  const logger = createLogger({ level: flags.logLevel ?? "warn" });
  const server = await startServing(flags, logger);
  const connection = connect({
    addresses: [server.address],
    token: server.adminToken,
    trust: () => ({ pin: server.pin }),
  });
  let agent: Agent | undefined;
  try {
    const jobIds = work ? await storeWork(server, connection, flags, work) : [];
    agent = await startLocalAgent(server, connection, flags, logger);
    process.exitCode = await attend(server, agent, connection, flags, jobIds);
  } finally {
    if (agent) await stopAgent(agent, connection);
    connection.close();
    await server.close();
  }
});
