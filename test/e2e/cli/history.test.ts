import { cpSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { UsageService } from "../../../gen/muster/v1/usage_service_pb.js";
import { tailLog } from "../../../infra/client/tail.js";
import { Sqlite } from "../../../projections/sqlite.js";
import { describeBackEnds } from "../../support/back-ends.js";
import { lessUsage } from "../../support/listings.js";
import { shellJob, useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

const muster = useMuster();
const LISTINGS = [
  ["jobs", "--all"],
  ["queue", "list"],
  ["node", "list"],
];
const listings = (...flags) =>
  Promise.all(
    LISTINGS.map(async (verb) => JSON.parse(await muster.ok([...verb, ...flags, "--json"]), lessUsage)),
  );
const kinds = async (...flags) =>
  (await muster.ok(["audit", "--json", ...flags]))
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line).kind);

let ada: Awaited<ReturnType<typeof person>>;
let job = "";
let then = { position: "", time: "", answers: [] };

// Ada's job runs, and then an admin cancels it and changes its queue and node.
beforeAll(async () => {
  await muster.startAgent();
  ada = await person(muster, "ada");
  job = await muster.ok(["run", "-d", "--cpu", "2", "--name", "nap", "--", "sleep", "600"], { env: ada.env });
  await muster.untilState(job, JobState.RUNNING);
  const { position } = await muster.log.locateMoment({});
  then = { position: String(position), answers: await listings(), time: new Date().toISOString() };
  await muster.ok(["cancel", job, "--reason", "too slow"]);
  await muster.untilEnded(job);
  await muster.queues.createQueue({ queue: { name: "=secret", priorityFactor: 1 } });
  await muster.untilEnded(await muster.submit("true", { queue: "=secret" }));
  await muster.nodes.drainNode({ node: { name: "node-1" } });
});

test("--at a position or a time gives the listings as they were", async () => {
  expect(await listings("--at", then.position)).toEqual(then.answers);
  expect(await listings("--at", then.time)).toEqual(then.answers);
  expect(await muster.ok(["node", "show", "node-1", "--at", then.time])).toMatch(
    new RegExp(`ready.*Jobs: +${job}`, "s"),
  );
  expect(await muster.ok(["jobs", job, "--at", then.position])).toMatch(/State: +running/);
  expect(await muster.ok(["jobs", "--all", "--ids", "--at", "1h ago"])).toBe("");
});

test("the audit answers who, where and when", async () => {
  expect(await muster.ok(["audit", "--job", job, "--kind", "job-cancel-requested"])).toMatch(
    /^ +\d+ .* admin +job \w+ is to be cancelled: too slow$/,
  );
  expect(await kinds("--actor", "ada")).toEqual(["jobSubmitted"]);
  expect((await kinds("--queue", "=secret")).slice(0, 2)).toEqual(["queueCreated", "jobSubmitted"]);
  expect(
    (await kinds("--node", "node-1", "--until", then.time)).filter((kind) => kind !== "podAccepted"),
  ).toEqual(["nodeReported", "runLeased", "podStarted"]);
  expect((await kinds("--since", then.time))[0]).toBe("jobCancelRequested");
  expect(await kinds("--last", "2")).toEqual(["jobEnded", "nodeDrainSet"]);
});

test("an empty answer or a stray word gets advice", async () => {
  expect(await muster.cli(["audit", "--actor", "adda"])).toEqual({
    code: 0,
    stdout: "",
    stderr: "No event matches.\n",
  });
  expect(await muster.cli(["audit", job])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`--job ${job}`),
  });
  expect((await muster.cli(["coordinator", "list"])).stderr).toContain("--ended");
});

test("a node's storage has a unit", async () => {
  expect(await muster.ok(["node", "show", "node-1"])).toMatch(/ephemeral-storage 0\/[\d.]+[KMGT]i$/m);
});

test("a user's audit and usage leave out what that user may not watch", async () => {
  const seen = [];
  for await (const entry of tailLog(ada.connection, {})) seen.push(entry);
  expect(new Set(seen.map(({ jobId }) => jobId))).toEqual(new Set(["", job]));
  expect(seen.map(({ kind }) => kind)).toContain("nodeReported");
  expect(seen.filter(({ kind }) => /token/i.test(kind))).toEqual([]);
  expect((await ada.connection.client(UsageService).getUsage({})).rows.map(({ owner }) => owner)).toEqual([
    "ada",
  ]);
});

test("usage is requests times the time held, as a table, CSV or JSON", async () => {
  const { leaseTime, endTime } = (await muster.json(["jobs", job])).runs[0];
  const hours = (2 * (Date.parse(endTime) - Date.parse(leaseTime))) / 3_600_000;
  const { rows } = await muster.json(["usage", job]);
  const { cpuHoursUsed = 0, ...held } = rows[0];
  // It named no memory, so it held the node's 1Gi for each of its CPUs.
  const resourceHours = { cpu: expect.closeTo(hours, 9), memory: expect.closeTo(hours * 2 ** 30, 2) };
  expect([held, ...rows.slice(1)]).toEqual([{ queue: "default", owner: "ada", runs: 1, resourceHours }]);
  expect((await muster.ok(["usage", "--csv"])).split("\n")).toEqual([
    "queue,owner,runs,cpu-hours,memory-gib-hours,gpu-hours,cpu-hours-used,gpu-hours-used",
    expect.stringMatching(/^'=secret,admin,1,/),
    `default,ada,1,${hours.toFixed(6)},${hours.toFixed(6)},0.000000,${cpuHoursUsed.toFixed(6)},0.000000`,
  ]);
  expect(await muster.ok(["usage", "--by", "owner"])).toMatch(
    /^OWNER +RUNS +CPU-HOURS.*\nada +1 .*\nadmin +1 /,
  );
  expect((await muster.json(["usage", "--owner", "ada"])).rows).toEqual(rows);
});

test("replay --at serves the past beside the live server, and takes no command", async () => {
  const past = muster.spawn(["replay", ...muster.logArgs, "--at", then.position]);
  await past.printed(/^http.*\n/);
  const there = ["--address", past.stdout.trim()];
  expect(await listings(...there)).toEqual(then.answers);
  expect(await muster.ok(["jobs", "--all", ...there])).toBe(
    await muster.ok(["jobs", "--all", "--at", then.position]),
  );
  const { startTime, endTime } = await muster.json(["usage", ...there]);
  expect(Date.parse(endTime) - Date.parse(startTime)).toBe(30 * 86_400_000);
  expect(await muster.cli(["logs", job, ...there])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/past state, and has no output/),
  });
  for (const verb of [["wait"], ["watch"], ["logs", "-f"]]) {
    expect(await muster.cli([...verb, job, ...there])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/past state, in which no job will change/),
    });
  }
  expect(await muster.cli(["cancel", job, ...there])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/read-only/),
  });
  expect((await muster.cli(["jobs", ...there], { env: ada.env })).stderr).toMatch(/only the admin token/);
  expect((await past.stop("SIGINT")).code).toBe(0);
  expect((await muster.cli(["replay", ...muster.logArgs, "--at", "99999"])).stderr).toMatch(
    /--at: .*past the log's end/,
  );
});

test("audit verify prints a head, and names damage and a cut-off tail", async () => {
  const head = await muster.ok(["audit", "verify", ...muster.logArgs]);
  expect(head).toMatch(new RegExp(`^${(await muster.log.locateMoment({})).position}:[0-9a-f]{64}$`));
  await muster.server.kill();
  const verifyAfter = (name, sql, ...flags) => {
    cpSync(muster.serverDir, muster.path(name), { recursive: true });
    new Sqlite(muster.path(name, "log.db")).exec(sql).close();
    return muster.cli(["audit", "verify", "--dir", muster.path(name), ...flags]);
  };
  const failure = (cause) => ({ code: 1, stdout: "", stderr: expect.stringMatching(cause) });
  expect(await verifyAfter("whole", "", "--head", head)).toMatchObject({
    code: 0,
    stdout: `${head}\n`,
    stderr: expect.stringContaining(muster.path("whole")),
  });
  const change = "UPDATE records SET bytes = unhex(replace(hex(bytes), hex('too slow'), hex('too fast')))";
  expect(await verifyAfter("changed", change)).toEqual(
    failure(`position ${Number(then.position) + 1} .*altered`),
  );
  expect(await verifyAfter("dropped", "DELETE FROM records WHERE offset = 0")).toEqual(
    failure(/position 1 .*lost/),
  );
  const cut = "DELETE FROM records WHERE offset = (SELECT max(offset) FROM records)";
  expect(await verifyAfter("cut", cut, "--head", head)).toEqual(failure(/tail was cut off/));
});

describeBackEnds("with only a directory", (backEnd) => {
  const other = useMuster(backEnd);

  test("replay --at stops inside a batch, and audit verify finds the log", async () => {
    const { jobs } = await other.jobs.submitJobs({ jobs: [shellJob("true"), shellJob("true")] });
    const { position } = await other.log.locateMoment({});
    const dir = ["--dir", other.serverDir];
    expect(await other.ok(["audit", "verify", ...dir])).toMatch(new RegExp(`^${position}:`));
    const past = other.spawn(["replay", ...dir, "--at", String(position - 1n)]);
    await past.printed(/^http.*\n/);
    const there = ["--address", past.stdout.trim()];
    expect(await other.ok(["jobs", "--ids", ...there])).toBe(jobs[0].jobId);
    // The login is of a server that is away, and a plain command must say so rather than show the past.
    await other.ok(["login"], { env: { MUSTER_TOKEN: other.token } });
    await other.server.stop();
    expect(await other.cli(["jobs"], { env: { MUSTER_ADDRESS: "" } })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`no server answers at ${other.url}`),
    });
    expect(await other.ok(["explain", jobs[0].jobId, ...there])).toMatch(/there are no nodes/);
    await past.stop();
  });
});
