import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { expect, test } from "vitest";
import {
  graphOf,
  jobspecOf,
  SMALL_CLUSTER,
  some,
  subsystemOf,
} from "../../domain/federation/testing/graphs.js";
import { ClusterService } from "../../gen/muster/v1/cluster_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { MemoryGraph } from "../../gen/rainbow/memory_pb.js";
import {
  AcceptJobsResponse_ResultType as Accepted,
  RequestJobsResponse_ResultType as Polled,
  RainbowScheduler,
  RegisterResponse_ResultType as Registered,
  RegisterResponseSchema,
  RequestJobsResponseSchema,
} from "../../gen/rainbow/rainbow_pb.js";
import { ROOT, useMuster } from "../support/muster.js";

const SHARED = "shared-secret";
const muster = useMuster({ args: ["--rainbow-secret", SHARED] });
const rainbow = () => muster.connectAs().client(RainbowScheduler);
const failure = (call: Promise<unknown>) => call.then(() => expect.unreachable(), ConnectError.from);
const text = (value: string) => new TextEncoder().encode(value);

function siteOf(name: string, { token, secret }: { token: string; secret: string }) {
  return {
    ...{ name, token, secret },
    submit: (jobspec = jobspecOf(1, 1), more = {}) =>
      rainbow().submitJob({
        name: `for-${name}`,
        clusters: [{ name, token }],
        jobspec,
        selectAlgorithm: text("random"),
        ...more,
      }),
    poll: async (maxJobs = 0) =>
      Object.keys((await rainbow().requestJobs({ cluster: name, secret, maxJobs })).jobs).map(Number),
    accept: async (...jobids: number[]) =>
      (await rainbow().acceptJobs({ cluster: name, secret, jobids })).status,
    jobs: async () => (await muster.jobs.listJobs({ owner: `rainbow:${name}` })).jobs.reverse(),
  };
}

async function register(name: string, nodes = SMALL_CLUSTER) {
  return siteOf(name, await rainbow().register({ name, secret: SHARED, nodes }));
}

test("the command line says when no cluster is registered, has nodes or can take its jobs", async () => {
  const match = ["cluster", "match", join(ROOT, "examples/jobspec.yaml")];
  expect(await muster.cli(match)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("No cluster is registered"),
  });
  expect((await muster.cli(["cluster", "register", "bare"])).code).toBe(2);
  expect(await muster.cli(["cluster", "register", "bare", "--agents"])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("warning: no agent is in cluster bare"),
  });
  expect((await muster.cli(match)).stdout).toContain("no agent has joined it");
  await register("remote");
  expect(await muster.ok(["run", "--dry-run", "--cluster", "remote", "--", "true"])).toContain(
    'cluster "remote" is a site',
  );
  for (const name of ["bare", "remote"]) await muster.client(ClusterService).deleteCluster({ name });
});

test("the command line adds and removes a subsystem", async () => {
  await register("stocked");
  const [graph, jobspec] = [muster.path("io.json"), muster.path("io.yaml")];
  writeFileSync(jobspec, "resources: [{ type: node, requires: [{ name: io, field: type, match: shm }] }]");
  const add = ["cluster", "add-subsystem", "stocked", "io", "--graph", graph];
  const remove = ["cluster", "remove-subsystem", "stocked", "io"];
  writeFileSync(graph, subsystemOf({ type: "shm" }, "99"));
  expect((await muster.cli(add)).stderr).toMatch(/io\.json: an edge is dangling/);
  writeFileSync(graph, subsystemOf({ type: "shm" }, "2"));
  expect((await muster.json(add)).subsystems).toEqual(["io"]);
  expect((await muster.cli(["cluster", "match", jobspec])).code).toBe(0);
  await muster.ok(remove);
  expect((await muster.cli(["cluster", "match", jobspec])).code).toBe(1);
  expect((await muster.cli(remove)).stderr).toContain('has no subsystem "io"');
  await muster.client(ClusterService).deleteCluster({ name: "stocked" });
});

test("registering needs the shared secret and a sound graph, and a name is given once", async () => {
  const denied = await failure(rainbow().register({ name: "first", secret: "guess", nodes: SMALL_CLUSTER }));
  expect(denied.code).toBe(Code.PermissionDenied);
  expect(denied.findDetails(RegisterResponseSchema)).toMatchObject([{ status: Registered.REGISTER_DENIED }]);
  const bad = await failure(register("first", SMALL_CLUSTER.replace('"target":"5"', '"target":"ghost"')));
  expect([bad.code, bad.rawMessage]).toEqual([Code.InvalidArgument, expect.stringContaining("dangling")]);
  expect(bad.findDetails(RegisterResponseSchema)).toMatchObject([{ status: Registered.REGISTER_ERROR }]);

  const sent = timestampFromMs(1_700_000_000_000);
  const request = { name: "first", secret: SHARED, nodes: SMALL_CLUSTER, subsystem: "nodes", sent };
  const { status, requestId } = await rainbow().register(request);
  expect(status).toBe(Registered.REGISTER_SUCCESS);
  expect(await rainbow().register(request)).toMatchObject({
    status: Registered.REGISTER_EXISTS,
    token: "",
    secret: "",
  });
  const { entries } = await muster.log.listEvents({});
  const [entry, other] = entries.filter(({ event }) => event?.requestId === requestId);
  expect(other).toBeUndefined();
  expect(entry?.summary).toContain("node=3");
  expect(entry?.event?.area.value).toMatchObject({ sentTime: sent, kind: { value: { subsystem: "nodes" } } });
  expect(entry?.event?.area.value?.kind.value).not.toHaveProperty("graph.vertices");
});

test("a job repeats until it is accepted, and is an ordinary job throughout", async () => {
  await muster.queues.createQueue({ queue: { name: "tundra", priorityFactor: 1 } });
  const site = await register("tundra");
  const jobspec = jobspecOf(2, 3, ["echo", 'it\'s "so"']);
  const [first, second, third] = [await site.submit(jobspec), await site.submit(), await site.submit()].map(
    ({ jobid }) => jobid,
  ) as [number, number, number];
  const { jobs: offered } = await rainbow().receiveJobs({
    cluster: site.name,
    secret: site.secret,
    maxJobs: 1,
  });
  expect(Object.values(offered).map((job) => JSON.parse(job))).toEqual([
    {
      id: first,
      cluster: "tundra",
      name: "for-tundra",
      jobspec,
      command: `echo 'it'\\''s "so"'`,
      nodes: 2,
      tasks: 6,
    },
  ]);
  const [one, two] = await site.jobs();
  expect(one).toMatchObject({ queue: "tundra", state: JobState.QUEUED });
  expect((await muster.jobs.explainJob({ jobId: one?.id })).explanation).toMatchObject({
    summary: expect.stringContaining("has not yet accepted"),
    details: [`It is Rainbow job ${first}, for cluster "tundra".`],
  });

  await muster.ok(["cancel", two?.id as string]);
  expect(await site.poll()).toEqual([first, third]);
  expect(await site.accept(first, second)).toBe(Accepted.PARTIAL);
  await muster.jobs.retryJobs({ selector: { jobIds: [two?.id as string] } });
  expect(await site.accept(second, third)).toBe(Accepted.SUCCESS);
  expect(await site.poll()).toEqual([]);
  expect((await site.jobs()).map(({ state }) => state)).toEqual(Array(3).fill(JobState.HANDED_OVER));
  const unknown = expect.stringContaining("its result is unknown");
  expect(await muster.cli(["wait", one?.id as string])).toMatchObject({ code: 1, stdout: unknown });
  expect(await muster.cli(["run", "--after", one?.id as string, "--", "true"])).toMatchObject({
    code: 1,
    stderr: unknown,
  });
  expect(await muster.ok(["audit", "--job", one?.id as string])).toContain(
    `cluster tundra accepted job ${one?.id}`,
  );
});

test("no cluster can see or accept another's jobs", async () => {
  const [own, other] = [await register("own"), await register("other")];
  const { jobid } = await own.submit();
  expect(await other.poll()).toEqual([]);
  expect(await other.accept(jobid)).toBe(Accepted.PARTIAL);
  for (const secret of [other.secret, own.token, SHARED, ""]) {
    const impostor = siteOf("own", { token: other.token, secret });
    const refused = await failure(impostor.poll());
    expect(refused.findDetails(RequestJobsResponseSchema)).toMatchObject([
      { status: Polled.REQUEST_JOBS_DENIED, jobs: {} },
    ]);
    for (const call of [
      impostor.accept(jobid),
      impostor.submit(),
      rainbow().delete({ name: "own", secret }),
    ].map(failure)) {
      expect((await call).code).toBe(Code.PermissionDenied);
    }
  }
  expect(await own.poll()).toEqual([jobid]);
});

test("matching names what is short, follows subsystems, and selects by state", async () => {
  const [small, large] = [
    await register("small"),
    await register("large", graphOf(some(8, "node", some(16, "core")))),
  ];
  expect((await failure(small.submit(jobspecOf(1, 13)))).rawMessage).toContain(
    '13 "core" in one "node", and finds 12',
  );
  const payload =
    "resources: { io: { type: node, replicas: 1, requires: [{ name: io, field: type, match: shm }] } }";
  const satisfied = async () => (await muster.client(MemoryGraph).satisfy({ payload })).clusters;
  expect(await failure(muster.connectAs().client(MemoryGraph).satisfy({ payload }))).toMatchObject({
    code: Code.Unauthenticated,
    rawMessage: expect.stringContaining("--rainbow-public-satisfy"),
  });
  const as = { name: small.name, secret: small.secret };
  await rainbow().registerSubsystem({ ...as, subsystem: "io", nodes: subsystemOf({ type: "shm" }, "2") });
  expect(await satisfied()).toEqual(["small"]);
  const loose = await failure(
    rainbow().registerSubsystem({ ...as, subsystem: "b", nodes: subsystemOf({}, "99") }),
  );
  expect(loose.rawMessage).toContain("dangling");
  await rainbow().deleteSubsystem({ ...as, subsytem: "io" });
  expect(await satisfied()).toEqual([]);

  await rainbow().updateState({ cluster: "small", secret: small.secret, payload: '{"cost": 2}' });
  await rainbow().updateState({
    cluster: "large",
    secret: large.secret,
    payload: JSON.stringify('{"cost": 1}'),
  });
  const priorities = "[{ priority: 1, steps: [{ sort_ascending: cost }, { select: first }] }]";
  const clusters = [small, { name: "", token: "" }, large].map(({ name, token }) => ({ name, token }));
  const choice = { clusters, selectAlgorithm: text("constraint"), selectOptions: { priorities } };
  expect(await small.submit(undefined, { ...choice, satisfyOnly: true })).toMatchObject({
    jobid: 0,
    clusters: ["large", "small"],
  });
  const { cluster, jobid } = await small.submit(undefined, choice);
  expect([cluster, await large.poll()]).toEqual(["large", [jobid]]);
});

test("muster cluster registers, renews and deletes", async () => {
  const file = muster.write("graph.json", SMALL_CLUSTER);
  const old = siteOf("cli", await muster.json(["cluster", "register", "cli", "--graph", file]));
  await old.submit();
  expect(await muster.ok(["cluster", "list"])).toMatch(/cli +site +yes +3 +1 .*core=36/);
  const { secret, token } = await muster.json(["cluster", "renew", "cli", "--only", "secret"]);
  expect(token).toBeUndefined();
  expect((await failure(old.poll())).code).toBe(Code.PermissionDenied);
  expect(await siteOf("cli", { token: old.token, secret }).poll()).toHaveLength(1);
  const match = await muster.cli(["cluster", "match", muster.write("big.json", jobspecOf(99, 1))]);
  expect([match.code, match.stdout]).toEqual([
    1,
    expect.stringMatching(/cli +no +it asks for 99 "node", and finds 3/),
  ]);
  expect(await muster.json(["cluster", "delete", "cli"])).toEqual({ failedJobs: 1 });
  expect(await old.jobs()).toMatchObject([
    { state: JobState.FAILED, failure: { message: expect.stringContaining("was deleted") } },
  ]);
  expect(await (await register("cli")).poll()).toEqual([]);
});

test("clusters, credentials, subsystems and waiting jobs survive kill -9, and no credential is stored", async () => {
  const site = await register("hardy");
  await rainbow().registerSubsystem({
    name: "hardy",
    secret: site.secret,
    subsystem: "fs",
    nodes: subsystemOf({}, "2"),
  });
  const [taken, left] = [(await site.submit()).jobid, (await site.submit()).jobid];
  await site.accept(taken);
  await muster.restart("SIGKILL");
  expect(await site.poll()).toEqual([left]);
  expect((await site.submit("resources: [{ type: node, requires: [{ name: fs }] }]")).jobid).toBe(left + 1);
  const files = readdirSync(muster.serverDir, { recursive: true, withFileTypes: true }).filter((file) =>
    file.isFile(),
  );
  const stored = Buffer.concat(files.map((file) => readFileSync(join(file.parentPath, file.name))));
  expect(["hardy", site.token, site.secret, SHARED].map((word) => stored.includes(word))).toEqual([
    true,
    false,
    false,
    false,
  ]);
});

test("a jobspec runs on agents, through Rainbow's API or from a file", async () => {
  await muster.startAgent({ node: "a" });
  await muster.startAgent({ node: "b" });
  expect((await register("local")).token).toBe("");
  const local = siteOf("local", await muster.json(["cluster", "register", "local", "--agents"]));
  expect(await muster.client(ClusterService).getCluster({ name: "local" })).toMatchObject({
    nodes: 2,
    resources: { cpu: "16" },
  });
  expect((await failure(local.submit(jobspecOf(1, 9)))).rawMessage).toContain(
    '1 node with 9 "cpu", and finds 0',
  );
  await local.submit(jobspecOf(2, 1, ["sh", "-c", "echo $MUSTER_NODE"]));
  const [job] = await local.jobs();
  await muster.untilState(job?.id as string, JobState.SUCCEEDED);
  expect((await muster.output(job?.id as string)).split("\n").sort()).toEqual(["", "a", "b"]);

  const [id] = (await muster.ok(["submit", "--wait", join(ROOT, "examples/jobspec.yaml")])).split("\n");
  expect(await muster.output(id as string)).toContain("task 1 of 2");
});

function jobspecFile(resource, command = ["true"]) {
  const jobspec = { resources: [resource], tasks: [{ command }] };
  return muster.write(`${crypto.randomUUID()}.json`, JSON.stringify(jobspec));
}
const slotsOf = (count, type) => ({ type: "slot", count, with: [{ type }] });

test("one task's failure ends the tasks beside it", async () => {
  const script = '[ "$MUSTER_TASK_RANK" = 0 ] && exit 3; exec sleep 600';
  const file = jobspecFile({ type: "node", with: [slotsOf(2, "core")] }, ["sh", "-c", script]);
  expect((await muster.untilState(await muster.ok(["submit", file]), JobState.FAILED)).exitCode).toBe(3);
});

test("a slot of a node holds all of that node", async () => {
  const id = await muster.ok(["submit", jobspecFile(slotsOf(2, "node"), ["sleep", "600"])]);
  await muster.untilState(id, JobState.RUNNING);
  const { nodes } = await muster.nodes.listNodes({});
  expect(nodes.map(({ allocated }) => allocated.cpu)).toEqual(["8", "8"]);
  const other = await muster.submit("true");
  expect((await muster.jobs.getJob({ jobId: other })).state).toBe(JobState.QUEUED);
  await muster.ok(["cancel", id]);
  await muster.untilState(other, JobState.SUCCEEDED);
});

test("a jobspec that asks for what no agent offers is refused", async () => {
  expect(await muster.cli(["submit", jobspecFile(slotsOf(1, "ssd"))])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('resources: no agent offers "ssd"'),
  });
});

test("without a shared secret, the API says how to open it", async () => {
  await muster.server.stop();
  await muster.start([]);
  const closed = await failure(rainbow().register({ name: "late", nodes: SMALL_CLUSTER }));
  expect([closed.code, closed.rawMessage]).toEqual([
    Code.Unimplemented,
    expect.stringContaining("--rainbow-secret"),
  ]);
});
