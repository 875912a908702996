import { timestampMs } from "@bufbuild/protobuf/wkt";
import { beforeAll, expect, test } from "vitest";
import { Operations } from "../../../gen/google/longrunning/operations_pb.js";
import { eventually, type Process, useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";
import { startHost, untilReservation } from "../../support/reservations.js";

const P = "projects/demo/locations/local";
const SPEC = "queued_resource.tpu.node_spec[0]";
const muster = useMuster();
let agent: Process;
beforeAll(async () => {
  [agent] = await Promise.all(["a", "b"].map((node) => startHost(muster, node, "v6e-4")));
});

async function call(method, path, json, token = muster.token) {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`${muster.url}/v2alpha1/${path}`, {
    method,
    headers,
    body: json && JSON.stringify(json),
  });
  return response.json();
}

function resource({ node, spec, ...rest } = {}) {
  const nodeSpec = {
    parent: P,
    node: { accelerator_type: "v6e-4", runtimeVersion: "base", ...node },
    ...spec,
  };
  return { tpu: { node_spec: [nodeSpec] }, ...rest };
}

const get = (path) => call("GET", path);
const create = (id, parts, query = "") =>
  call("POST", `${P}/queuedResources?queued_resource_id=${encodeURIComponent(id)}${query}`, resource(parts));
const wait = ({ name }) =>
  eventually(async () => (await muster.client(Operations).waitOperation({ name })).done).then(() =>
    get(name),
  );
const remove = async (id) =>
  wait(await call("DELETE", `${P}/queuedResources/${encodeURIComponent(id)}?force=true`));
const several = (nodeCount, nodeIdPrefix) => ({ spec: { multiNodeParams: { nodeCount, nodeIdPrefix } } });
const interval = { startTime: "2030-01-02T00:00:00Z", endTime: "2030-01-01T00:00:00Z" };

test.each([
  ["a b", {}, 'queued_resource_id: "a b" may hold only'],
  ["r", { spec: { nodeId: "a/b" } }, `${SPEC}.node_id: "a/b" may hold only`],
  ["r", several(2, "a b"), `${SPEC}.multi_node_params.node_id_prefix: "a b" may hold only`],
  ["r", several(1), `${SPEC}.multi_node_params.node_count: 1 is too few`],
  ["r", several(2 ** 31 - 1), `${SPEC}.multi_node_params.node_count: 2147483647 slices`],
  [
    "r",
    { spec: { nodeId: "n", ...several(2).spec } },
    `${SPEC}.node_id: "n" cannot be given with multi_node_params`,
  ],
  [
    "r",
    { spec: { parent: "projects/other" } },
    `${SPEC}.parent: "projects/other" is not the request's parent`,
  ],
  ["r", { tpu: {} }, "queued_resource.tpu.node_spec: has 0 entries"],
  ["r", { node: { runtimeVersion: "" } }, `${SPEC}.node.runtime_version: is required`],
  ...["v9-8", "v6e-12", "v4-7", "h200-8"].map((type) => [
    "r",
    { node: { accelerator_type: type } },
    `${SPEC}.node.accelerator_type: "${type}" is not a type of TPU, and no agent has offered it`,
  ]),
  ["r", { node: { accelerator_type: "" } }, `${SPEC}.node.accelerator_type: is required`],
  [
    "r",
    { node: { acceleratorConfig: { type: "V4", topology: "3x1" } } },
    'accelerator_config.topology: "3x1" is not',
  ],
  [
    "r",
    { node: { acceleratorConfig: { type: "V4", topology: "2x2x4" } } },
    '"v6e-4" is not what accelerator_config describes, v4-32',
  ],
  [
    "r",
    { node: { metadata: { "startup-script-url": "gs://b/s" } } },
    'startup-script-url: Muster does not fetch "gs://b/s"',
  ],
  [
    "r",
    { node: { metadata: { "startup-script": "x".repeat(65_537) } } },
    "metadata.startup-script: is 65537 bytes long",
  ],
  ["r", { guaranteed: { minDuration: "-5s" } }, "queued_resource.guaranteed.min_duration: -5s is not"],
  ["r", { guaranteed: {}, spot: {} }, "tier"],
  [
    "r",
    { queueingPolicy: { validUntilDuration: "-1s" } },
    "queueing_policy.valid_until_duration: -1s is not",
  ],
  [
    "r",
    { queueingPolicy: { validInterval: interval } },
    "valid_interval.end_time: 2030-01-01T00:00:00Z is not after",
  ],
  ["r", { queuingPolicy: {} }, '"queuingPolicy" is unknown'],
])("broken rule %# names its field and value", async (id, parts, message) => {
  expect((await create(id, parts)).error).toEqual({
    code: 400,
    status: "INVALID_ARGUMENT",
    message: expect.stringContaining(message),
  });
  expect(await get(`${P}/queuedResources`)).toEqual({});
});

test("a request id gives the first operation, and is refused for another request", async () => {
  const first = await create("a+%b", { node: { labels: { x: "1", y: "2" } } }, "&requestId=one");
  expect(await create("a+%b", { node: { labels: { y: "2", x: "1" } } }, "&requestId=one")).toEqual(first);
  expect((await create("other", {}, "&requestId=one")).error.message).toMatch(
    /^request_id: "one" was used for a different/,
  );
  expect((await create("a+%b")).error).toMatchObject({ code: 409, status: "ALREADY_EXISTS" });
  expect((await create("other", { spec: { nodeId: "a+%b" } })).error.message).toContain(
    'node_id: "a+%b" is used by',
  );
  const deletion = `${P}/queuedResources/a%2B%25b?force=true&requestId=two`;
  const { name } = await wait(await call("DELETE", deletion));
  expect(await call("DELETE", deletion)).toMatchObject({
    name,
    response: { name: `${P}/queuedResources/a+%b` },
  });
});

test("a node echoes its settings, keeps its metadata from others, and takes its request with it", async () => {
  const node = {
    accelerator_type: "",
    acceleratorConfig: { type: "V6E", topology: "2x2" },
    labels: { team: "ml" },
    metadata: { key: "secret" },
  };
  await create("pair", {
    node,
    spot: {},
    spec: { multiNodeParams: { nodeCount: 2, workloadType: "THROUGHPUT_OPTIMIZED" } },
  });
  await untilReservation(muster, "pair", "ACTIVE");
  expect(await get(`${P}/nodes/pair-1`)).toMatchObject({
    acceleratorType: "v6e-4",
    state: "READY",
    labels: node.labels,
    metadata: node.metadata,
  });
  const [stranger, watcher] = [await person(muster, "eve"), await person(muster, "ada")];
  expect((await call("GET", `${P}/nodes/pair-1`, undefined, stranger.secret)).error.status).toBe(
    "PERMISSION_DENIED",
  );
  expect(await call("GET", `${P}/queuedResources`, undefined, stranger.secret)).toEqual({});
  await muster.queues.updateQueue({ queue: { name: "default", priorityFactor: 1, userOwners: ["ada"] } });
  expect((await call("GET", `${P}/nodes/pair-1`, undefined, watcher.secret)).metadata).toEqual({
    key: "(hidden)",
  });

  const { response, metadata } = await wait(await call("DELETE", `${P}/nodes/pair-0`));
  expect([response["@type"], metadata.target]).toEqual([
    "type.googleapis.com/google.protobuf.Empty",
    `${P}/nodes/pair-0`,
  ]);
  expect(await get(`${P}/queuedResources/pair`)).toMatchObject({
    spot: {},
    tpu: { nodeSpec: [{ multiNodeParams: { workloadType: "THROUGHPUT_OPTIMIZED" } }] },
    state: { state: "SUSPENDED", stateInitiator: "USER" },
  });
  expect(await get(`${P}/nodes`)).toEqual({});
  expect((await call("POST", `${P}/queuedResources/pair:reset`, {})).error.message).toContain(
    "admin deleted its slice pair-0",
  );
  await remove("pair");
});

test("the queueing policy is kept with no other event to prompt it", async () => {
  await create("late", { ...several(3), queueingPolicy: { validUntilDuration: "0.3s" } });
  await untilReservation(muster, "late", "FAILED");
  expect((await get(`${P}/queuedResources/late`)).state.failedData.error).toMatchObject({ code: 4 });
  const { response } = await create("later", { queueingPolicy: { validAfterDuration: "0.3s" } });
  expect(response.state.state).toBe("WAITING_FOR_RESOURCES");
  const { createTime, grantTime } = await untilReservation(muster, "later", "ACTIVE");
  expect(timestampMs(grantTime) - timestampMs(createTime)).toBeGreaterThanOrEqual(300);
  await Promise.all([remove("late"), remove("later")]);
});

test("operations are listed, waited for, cancelled and deleted", async () => {
  const created = await create("ops", several(2));
  await untilReservation(muster, "ops", "ACTIVE");
  agent.signal("SIGSTOP");
  const { name } = await call("POST", `${P}/queuedResources/ops:reset`, {});
  expect(await muster.client(Operations).waitOperation({ name, timeout: { nanos: 1e7 } })).toMatchObject({
    done: false,
  });
  expect([
    (await get(`${P}/nodes/ops-0`)).state,
    (await get(`${P}/queuedResources/ops`)).state.state,
  ]).toEqual(["RESTARTING", "ACTIVE"]);
  for (const each of [name, created.name]) await call("POST", `${each}:cancel`, {});
  agent.signal("SIGCONT");
  expect(await get(name)).toMatchObject({
    done: true,
    error: { code: 1 },
    metadata: { cancelRequested: true },
  });
  expect(await get(created.name)).toEqual(created);
  await call("DELETE", name);
  expect((await get(name)).error.status).toBe("NOT_FOUND");
  expect((await get(`${P}/operations`)).operations.at(-1)).toEqual(created);
  await remove("ops");
});

test("a page token outlives what it points to, and accelerator types are the agents'", async () => {
  const ids = ["p0", "p1", "p2"];
  for (const id of ids) await create(id, several(3));
  const { nextPageToken } = await get(`${P}/queuedResources?pageSize=1`);
  await Promise.all([remove("p0"), remove("p1")]);
  expect(await get(`projects/demo/locations/-/queuedResources?page_token=${nextPageToken}`)).toMatchObject({
    queuedResources: [{ name: `${P}/queuedResources/p2` }],
  });
  const type = {
    name: `${P}/acceleratorTypes/v6e-4`,
    type: "v6e-4",
    acceleratorConfigs: [{ type: "V6E", topology: "2x2" }],
  };
  expect([await get(`${P}/acceleratorTypes`), await get(type.name)]).toEqual([
    { acceleratorTypes: [type] },
    type,
  ]);
  expect((await get(`${P}/acceleratorTypes/v4-8`)).error.code).toBe(404);
});

test.each(["GET", "POST", "DELETE"])("%s under /v2/ names the version that is served", async (method) => {
  expect((await call(method, `../v2/${P}/queuedResources`)).error).toEqual({
    code: 501,
    status: "UNIMPLEMENTED",
    message: expect.stringContaining("only v2alpha1"),
  });
});
