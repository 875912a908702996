import { compareHosts, expandHosts, foldHosts } from "../../../domain/jobs/host-list.js";
import { arrayNumberOf } from "../../../domain/jobs/slurm.js";
import { quoted } from "../../../domain/refusal.js";
import { type Job, JobService } from "../../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { Requeue } from "../../../gen/muster/v1/spec_pb.js";
import type { Connection } from "../../../infra/client/connection.js";
import { hasEnded } from "../../../infra/client/jobs.js";
import { retrying } from "../../../infra/client/retry.js";
import { formsOf } from "../../../infra/formats/slurm/options.js";
import { clockText, memoryText, parseTimeLimit } from "../../../infra/formats/slurm/values.js";
import { oneLine } from "../../../infra/support/words.js";
import { printLines } from "./columns.js";
import { type Call, runCommand, SLURM_VERSION } from "./command.js";
import { jobsOf } from "./filters.js";
import { distinct, findJobs, getJob, isArrayTask, Users } from "./find.js";
import {
  cpusOf,
  endOf,
  exitOf,
  fileOf,
  leastMemoryOf,
  limitText,
  MIN_JOB_AGE_SECONDS,
  nodeListOf,
  nodesOf,
  reasonOf,
  restartsOf,
  runOf,
  secondsOf,
  stateOf,
  tasksOf,
  timeText,
  tresOf,
  type Waits,
  waitsOf,
} from "./job-fields.js";
import { type Description, describeNode, describePartition, readCell } from "./node-fields.js";

const usage =
  "show job|node|partition|hostnames|hostlist|config, hold|release|requeue|requeuehold JOB, or update JobId=JOB TimeLimit=[+]TIME";
const CONFIG = {
  ClusterName: "muster",
  KillWait: "30 sec",
  MaxArraySize: 10_000,
  MinJobAge: `${MIN_JOB_AGE_SECONDS} sec`,
  SLURM_VERSION,
};

async function jobsNamed(connection: Connection, words: readonly string[]): Promise<Job[]> {
  const names = words.flatMap((word) => word.replace(/^job(id)?=/i, "").split(/,(?![^[]*\])/));
  const found = await findJobs(connection, names);
  if (names.length === 0 || found.some(({ length }) => length === 0))
    throw new Error("Invalid job id specified");
  return distinct(found);
}

function describe(job: Job, users: Users, waits: Waits): Description {
  const run = runOf(job);
  const array = isArrayTask(job) && { ArrayJobId: arrayNumberOf(job), ArrayTaskId: job.arrayIndex };
  return [
    { JobId: job.number, ...array, JobName: job.name },
    { UserId: users.nameOf(job.owner), Account: job.slurm?.account, Nice: job.priority, MusterId: job.id },
    {
      JobState: stateOf(job),
      Reason: reasonOf(job, waits),
      Restarts: restartsOf(job),
      ExitCode: exitOf(job.exitCode).text,
    },
    { RunTime: clockText(secondsOf(run)), TimeLimit: limitText(job) },
    {
      SubmitTime: timeText(job.submitTime),
      StartTime: timeText(run?.startTime ?? waits.startTimes[job.id]),
      EndTime: timeText(endOf(job)),
    },
    { Partition: job.queue },
    { NodeList: nodeListOf(job) },
    { BatchHost: nodesOf(job)[0] },
    {
      NumNodes: job.podCount,
      NumCPUs: cpusOf(job),
      NumTasks: tasksOf(job),
      "CPUs/Task": job.slurm?.cpusPerTask,
    },
    { TRES: tresOf(job), MinMemoryNode: memoryText(leastMemoryOf(job)) },
    { WorkDir: job.slurm?.workingDir },
    { Comment: job.slurm?.comment },
    { StdErr: fileOf(job, "error") },
    { StdOut: fileOf(job, "output") },
  ];
}

function textOf(description: Description, isOneLine: boolean): string {
  const lines = description.map((line) =>
    oneLine(
      Object.entries(line)
        .map(([key, value]) => `${key}=${String(value ?? "") || "(null)"}`)
        .join(" "),
    ),
  );
  return isOneLine ? lines.join(" ") : `${lines.join("\n   ")}\n`;
}

async function describeAll(connection: Connection, what: string, words: string[]): Promise<Description[]> {
  if (/^job(s|id)?$/.test(what)) {
    const jobs = words.length > 0 ? await jobsNamed(connection, words) : await jobsOf(connection, undefined);
    const [users, waits] = await Promise.all([Users.of(connection), waitsOf(connection, jobs)]);
    return jobs.map((job) => describe(job, users, waits));
  }
  const [, kind] = /^(node|part)(?:ition)?(?:s|name)?$/.exec(what) ?? [];
  if (!kind) throw new Error(`show ${quoted(what)} is not supported: use ${usage}`);
  const { queues, nodes } = await readCell(connection);
  const known = new Map(
    kind === "node"
      ? nodes.map((node) => [node.spec?.name ?? "", describeNode(node, queues)])
      : queues.map((queue) => [queue.name, describePartition(queue, nodes)]),
  );
  return (words.length > 0 ? expandHosts(words.join()) : [...known.keys()]).map((name) => {
    const description = known.get(name);
    if (!description) throw new Error(`there is no ${kind === "node" ? kind : "partition"} ${quoted(name)}`);
    return description;
  });
}

async function show({ options, connection }: Call, [entity = "", ...words]: string[]): Promise<string[]> {
  const [named = "", ...attached] = entity.split("=");
  const [what, rest] = [named.toLowerCase(), [...attached, ...words]];
  if (/^hostnames?$/.test(what)) {
    const list = rest[0] ?? process.env.SLURM_JOB_NODELIST;
    if (list === undefined) throw new Error("give a host list: outside a job, there is none to show");
    return expandHosts(list).map(oneLine);
  }
  if (what === "hostlist") return [oneLine(foldHosts(expandHosts(rest.join())))];
  if (what === "hostlistsorted") return [oneLine(foldHosts(expandHosts(rest.join()).sort(compareHosts)))];
  if (/^conf(ig)?$/.test(what))
    return Object.entries(CONFIG).map(([key, value]) => `${key.padEnd(23)} = ${value}`);
  return (await describeAll(connection(), what, rest)).map((each) => textOf(each, options.has("oneliner")));
}

async function hold(
  connection: Connection,
  call: "holdJobs" | "releaseJobs",
  jobs: readonly Job[],
): Promise<void> {
  if (jobs.every(hasEnded)) throw new Error("Job has already finished");
  const selector = { jobIds: jobs.map(({ id }) => id) };
  await retrying(connection, () => connection.client(JobService)[call]({ selector }));
}

async function requeue(connection: Connection, words: string[], holds: boolean): Promise<void> {
  // A job that requeues itself is stopped at once, and its caller must still see this command succeed.
  // Node drops its handlers while it winds down by itself, but not in `exit`.
  if (process.env.SLURM_JOB_ID) process.on("SIGTERM", () => {}).once("beforeExit", () => process.exit());
  const jobs = await jobsNamed(connection, words);
  for (const { id, number } of new Map(
    jobs.map((job) => [isArrayTask(job) ? job.jobSet : job.id, job]),
  ).values())
    if ((await getJob(connection, id)).spec?.requeue === Requeue.NEVER)
      throw new Error(`job ${number} cannot be requeued: it has --no-requeue, or no batch script`);
  const done = jobs.find(({ state }) => state === JobState.SUCCEEDED);
  if (done && jobs.length === 1) throw new Error(`job ${done.number} has succeeded; submit it again`);
  if (holds && jobs.some(hasEnded)) throw new Error("requeuehold is for jobs that have not ended");
  if (holds) await hold(connection, "holdJobs", jobs);
  const client = connection.client(JobService);
  const [ended, live] = [true, false].map((wanted) =>
    jobs.filter((job) => hasEnded(job) === wanted).map(({ id }) => id),
  );
  if (live?.length) await client.requeueJobs({ selector: { jobIds: live } });
  if (ended?.length) await client.retryJobs({ selector: { jobIds: ended } });
}

async function update(connection: Connection, words: string[]): Promise<void> {
  const [name = "", ...changes] = /^job(id)?$/i.test(words[0] ?? "") ? words.slice(1) : words;
  const [, plus, time] = /^timelimit(\+=|=\+|=)(.*)$/i.exec(changes[0] ?? "") ?? [];
  if (!time || changes.length > 1)
    throw new Error(
      'only JobId=JOB TimeLimit=[+]TIME can be updated; see "muster reprioritize", "muster node" and "muster queue"',
    );
  const selector = { jobIds: (await jobsNamed(connection, [name])).map(({ id }) => id) };
  await connection
    .client(JobService)
    .extendJobs({ selector, seconds: parseTimeLimit(time), add: plus !== "=" });
}

void runCommand(
  { name: "scontrol", usage, forms: formsOf("oneliner,o details,d all,a quiet,Q") },
  async (call) => {
    const [verb = "", ...rest] = call.words;
    if (verb === "show") printLines(await show(call, rest));
    else if (/^requeue(hold)?$/.test(verb)) await requeue(call.connection(), rest, verb === "requeuehold");
    else if (verb === "update") await update(call.connection(), rest);
    else if (/^(hold|release)$/.test(verb))
      await hold(
        call.connection(),
        verb === "release" ? "releaseJobs" : "holdJobs",
        await jobsNamed(call.connection(), rest),
      );
    else throw new Error(`${quoted(verb)} is not supported: use ${usage}`);
    return 0;
  },
);
