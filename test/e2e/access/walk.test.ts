// Calls every RPC and route that a server has, found from its descriptors, so a new door is tried unasked.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { afterAll, beforeAll, expect, test } from "vitest";
import { serveCommand, startServing } from "../../../dist/cmd/server/serve.js";
import { Submit } from "../../../dist/gen/armada/submit_pb.js";
import { RainbowScheduler } from "../../../dist/gen/rainbow/rainbow_pb.js";
import { jobspecOf, SMALL_CLUSTER } from "../../../domain/federation/testing/graphs.js";
import { Role } from "../../../gen/muster/v1/access_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { TokenService } from "../../../gen/muster/v1/token_service_pb.js";
import { restBindings } from "../../../infra/rpc/http/rest.js";
import { collect, http1 } from "../../../infra/rpc/testing/port.js";
import { freePort, Muster, ROOT, shellJob } from "../../support/muster.js";
import { person } from "../../support/people.js";
import { type Names, requestNaming } from "../../support/requests.js";

const SHARED_SECRET = "the-shared-secret";
/** Flags that open the doors that are shut by default. */
const FLAGS = ["--rainbow-secret", SHARED_SECRET];

/** All that answers with no token. */
const PUBLIC = [
  /^grpc\.health\.v1\.Health\//,
  /^api\.(Submit|Event)\/Health$/,
  /^GET \/(health|healthz|readyz)$/,
  // The console's own files, which hold no data.
  /^GET \/(console(\/.*)?)?$/,
];
/** These take no token, and check credentials in the request. */
const OWN_CREDENTIALS = [/^convergedcomputing\.org\.grpc\.v1\.RainbowScheduler\//];
/** All that an agent's token may call. */
const FOR_AGENTS = [
  /^muster\.v1\.(Agent|Relay)Service\//,
  /^muster\.v1\.TokenService\/GetCaller$/,
  /^grpc\.reflection\./,
];
/** Services that are served on ports of their own, which cannot ask for a token. */
const ELSEWHERE = [/^tensorflow\./, /^xla\.coordination\./];

const PRIVATE = { name: "private-name", output: "private-output", value: "private-value" };
/** How long a stream may be silent before it is left. Watches never end; the others should. */
const patienceMs = ({ name }) => (name.startsWith("Watch") ? 1500 : 45_000);

let muster: Muster;
let server: Awaited<ReturnType<typeof startServing>>;
let people: Record<string, Awaited<ReturnType<typeof person>>>;
/** Ways to name the owner's things. A request is sent in each. */
let namings: Names[];

const isIn = (patterns: RegExp[], name: string) => patterns.some((pattern) => pattern.test(name));
const nameOf = ({ method }) => `${method.parent.typeName}/${method.name}`;
const rpcsOf = (door) => (door.services ?? []).flatMap(({ rpcs }) => rpcs);
const rpcs = () => server.doors.flatMap(rpcsOf).map((rpc) => ({ ...rpc, name: nameOf(rpc) }));
const routes = () =>
  server.doors.flatMap((door) => [
    ...(door.routes ?? []).map((route) => ({ ...route, name: `${route.method} ${route.path}` })),
    ...(door.rest ? rpcsOf(door) : []).flatMap((rpc) =>
      restBindings(rpc).map((binding) => ({ ...binding, access: rpc.access, name: nameOf(rpc) })),
    ),
  ]);

beforeAll(async () => {
  muster = new Muster(await freePort());
  process.env.XDG_STATE_HOME = muster.env.XDG_STATE_HOME;
  const args = [...muster.logArgs, "--listen", muster.address, "--log-level", "error", ...FLAGS];
  server = await startServing(serveCommand("serve").parse(args, { from: "user" }).opts());
  muster.token = server.adminToken;
  people = {
    owner: await person(muster, "owner"),
    watcher: await person(muster, "watcher"),
    stranger: await person(muster, "stranger"),
    agent: await person(muster, "machine", { role: Role.AGENT, cluster: "other" }),
    revoked: await person(muster, "revoked", { role: Role.ADMIN }),
    nobody: { connection: muster.connectAs() },
  };
  await muster.client(TokenService).revokeTokens({ which: { case: "user", value: "revoked" } });
  const permissions = [{ subjects: [{ kind: "User", name: "watcher" }], verbs: ["watch"] }];
  await muster.queues.createQueue({
    queue: { name: "lab", priorityFactor: 1, userOwners: ["owner"], permissions },
  });
  await muster.startAgent({ args: ["--ignore-images"] });

  const script = `echo ${PRIVATE.output}; exec sleep 600`;
  const env = [{ name: "KEY", value: PRIVATE.value }];
  const own = shellJob(script, { queue: "lab", jobSet: "set", spec: { name: PRIVATE.name } });
  own.spec.pods[0].containers[0].env = env;
  const amounts = { cpu: { string: "100m" }, memory: { string: "64Mi" } };
  const resources = { requests: amounts, limits: amounts };
  const podSpec = {
    containers: [{ name: PRIVATE.name, image: "x", command: ["sh", "-c", script], env, resources }],
  };
  const armada = { queue: "lab", jobSetId: "set", jobRequestItems: [{ podSpec }] };
  const jobIds = [
    (await people.owner.jobs.submitJobs({ jobs: [own] })).jobs[0].jobId,
    (await people.owner.connection.client(Submit).submitJobs(armada)).jobResponseItems[0].jobId,
  ];
  const jobs = await Promise.all(jobIds.map((id) => muster.untilState(id, JobState.RUNNING)));
  const queue = [/^(queue|name)$/, "lab"];
  namings = [
    ...jobs.map(({ id, runs }) => [
      [/^jobIds?$/, id],
      [/^runIds?$/, runs[0].id],
    ]),
    [queue, [/^(jobSet|jobSetId|jobset|id)$/, "set"]],
    [queue],
    [[/^(user|owner|actor)$/, "owner"]],
    [[/^id$/, people.owner.id]],
    [
      [/^(name|node)$/, "node-1"],
      [/^cluster$/, "local"],
    ],
    [],
  ];
});

afterAll(async () => {
  await server?.close();
  await muster.close();
});

async function* only<T>(item: T) {
  yield item;
}

/** The status, and the bytes of every reply and of the error. A stream that stays open counts as allowed. */
async function call({ connection }, { method }, names: Names = []) {
  const request = requestNaming(method.input, names);
  const takesStream = ["client_streaming", "bidi_streaming"].includes(method.methodKind);
  const input = takesStream ? only(request) : request;
  const isStream = method.methodKind.endsWith("streaming");
  const leave = new AbortController();
  const answer = createClient(method.parent, connection.transport)[method.localName](input, leave);
  let text = "";
  let silence: NodeJS.Timeout | undefined;
  try {
    for await (const reply of Symbol.asyncIterator in answer ? answer : [answer]) {
      text += Buffer.from(toBinary(method.output, reply)).toString("latin1");
      clearTimeout(silence);
      if (isStream) silence = setTimeout(() => leave.abort(), patienceMs(method));
    }
    return { code: "ok", text };
  } catch (thrown) {
    const { code, rawMessage } = ConnectError.from(thrown);
    return { code: leave.signal.aborted ? "ok" : Code[code], text: text + rawMessage };
  } finally {
    clearTimeout(silence);
  }
}

async function statusOf({ secret }, { method, path }) {
  const filled = path.replace(/\{[^}=]+=([^}]+)\}/g, "$1").replace(/\{[^}]+\}|\*+/g, "x");
  const headers = secret ? { authorization: `Bearer ${secret}` } : {};
  return (await http1(muster.url + filled, { method, headers })).status;
}

/** The RPCs and routes, of those chosen, that do not refuse this caller in this way. */
async function unrefused(who, chosen, code: string, status: number) {
  const answers = await Promise.all([
    ...rpcs()
      .filter(chosen)
      .map(async (rpc) => [rpc.name, (await call(who, rpc)).code]),
    ...routes()
      .filter(chosen)
      .map(async (route) => [route.path, await statusOf(who, route)]),
  ]);
  expect(answers.length).toBeGreaterThan(0);
  return answers.filter(([, answer]) => answer !== code && answer !== status);
}

/** What every RPC that takes a token tells this caller about the owner's things. */
async function toldTo(who): Promise<{ name: string; text: string }[]> {
  const each = rpcs()
    .filter(({ name }) => !isIn([...PUBLIC, ...OWN_CREDENTIALS], name))
    .map(async (rpc) => {
      const answers = await Promise.all(namings.map((names) => call(who, rpc, names)));
      return { name: rpc.name, text: answers.map(({ code, text }) => `${code}: ${text}`).join("\n") };
    });
  return Promise.all(each);
}

const telling = (told, secret: string) =>
  told.filter(({ text }) => text.includes(secret)).map(({ name }) => name);

async function eventsBy(actor: string) {
  const pages = await collect(muster.log.tail({}));
  return pages.flatMap(({ entries }) => entries).filter(({ event }) => event.actor === actor);
}

const takesToken = ({ name }) => !isIn([...PUBLIC, ...OWN_CREDENTIALS], name);

test("the walk has every service that the project has a descriptor for", async () => {
  const files = readdirSync(join(ROOT, "dist/gen"), { recursive: true }).filter((name) =>
    name.endsWith("_pb.js"),
  );
  const exported = await Promise.all(files.map((file) => import(join(ROOT, "dist/gen", file))));
  const methods = exported
    .flatMap(Object.values)
    .flatMap((each) => (each.kind === "service" ? each.methods : []));
  const described = methods.map((method) => nameOf({ method })).filter((name) => !isIn(ELSEWHERE, name));
  expect(
    rpcs()
      .map(({ name }) => name)
      .sort(),
  ).toEqual(described.sort());
});

test.each(["nobody", "revoked"])("all but the listed few refuse the caller %s", async (who) => {
  expect(await unrefused(people[who], takesToken, "Unauthenticated", 401)).toEqual([]);
});

test("all but the listed few refuse an agent's token", async () => {
  const chosen = (each) => takesToken(each) && !isIn(FOR_AGENTS, each.name);
  expect(await unrefused(people.agent, chosen, "PermissionDenied", 403)).toEqual([]);
});

test("what is for admins or agents refuses a user", async () => {
  const chosen = ({ access }) => access === "admin" || access === "agent";
  expect(await unrefused(people.owner, chosen, "PermissionDenied", 403)).toEqual([]);
});

test("what takes credentials in its request refuses wrong ones, whoever's token comes with them", async () => {
  await muster
    .client(RainbowScheduler)
    .register({ name: "site", secret: SHARED_SECRET, nodes: SMALL_CLUSTER });
  const names = [
    [/^(name|cluster)$/, "site"],
    [/^(secret|token)$/, "wrong"],
    [/^nodes$/, SMALL_CLUSTER],
    [/^jobspec$/, jobspecOf(1, 1)],
  ];
  const own = rpcs().filter(({ name }) => isIn(OWN_CREDENTIALS, name));
  const answers = await Promise.all(
    own.map(async (rpc) => [rpc.name, (await call(people.owner, rpc, names)).code]),
  );
  expect(answers).toEqual(own.map(({ name }) => [name, "PermissionDenied"]));
});

test("a stranger who names another's queue, jobs or token learns nothing of them and changes nothing", async () => {
  const told = await toldTo(people.stranger);
  expect([...Object.values(PRIVATE), "Internal: "].flatMap((secret) => telling(told, secret))).toEqual([]);
  expect(await eventsBy("stranger")).toEqual([]);
});

test("a watcher sees jobs and their output, but no value in their environment, and changes nothing", async () => {
  const told = await toldTo(people.watcher);
  expect(telling(told, PRIVATE.output)).toContain("muster.v1.JobService/ReadOutput");
  expect(telling(told, "(hidden)")).toEqual(
    expect.arrayContaining([
      "muster.v1.JobService/GetJob",
      "muster.v1.LogService/Tail",
      "api.Event/GetJobSetEvents",
      "api.Jobs/GetJobDetails",
    ]),
  );
  expect(telling(told, PRIVATE.value)).toEqual([]);
  expect(await eventsBy("watcher")).toEqual([]);
});

// This shows that the requests above were good ones, and failed only for who made them.
test("the same requests show the owner everything, and take effect", async () => {
  const getJob = rpcs().find(({ name }) => name.endsWith("/GetJob"));
  expect((await call(people.owner, getJob, namings[1])).text).toContain(PRIVATE.value);
  for (const rpc of rpcs().filter(({ name }) => /\/(Cancel|Reprioritize)Jobs$/.test(name))) {
    expect((await call(people.owner, rpc, namings[2])).code).toBe("ok");
  }
  expect((await eventsBy("owner")).map(({ kind }) => kind)).toContain("jobCancelRequested");
});
