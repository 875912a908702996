import { chmodSync, readFileSync, statSync } from "node:fs";
import { Code, createClient } from "@connectrpc/connect";
import {
  createConnectTransport,
  createGrpcTransport,
  createGrpcWebTransport,
} from "@connectrpc/connect-node";
import { describe, expect, onTestFinished, test } from "vitest";
import { LogService } from "../../gen/muster/v1/log_service_pb.js";
import { QueueService } from "../../gen/muster/v1/queue_service_pb.js";
import { as, collect, failureOf, http1 } from "../../infra/rpc/testing/port.js";
import { ROOT, Sandbox, useMuster } from "../support/muster.js";

const LIST_QUEUES = "/muster.v1.QueueService/ListQueues";

describe("a server", () => {
  const muster = useMuster({ args: ["--allow-origin", "https://jobs.example", "--allow-host", "head.lab"] });
  const post = (headers) =>
    http1(muster.url + LIST_QUEUES, {
      body: "{}",
      headers: { "content-type": "application/json", ...headers },
    });

  test.each([
    ["gRPC", createGrpcTransport, {}],
    ["gRPC-web", createGrpcWebTransport, { httpVersion: "1.1" }],
    ["Connect", createConnectTransport, { httpVersion: "1.1", useBinaryFormat: false }],
  ])("answers and streams in %s, to a token alone", async (_name, createTransport, options) => {
    const transport = createTransport({ baseUrl: muster.url, ...options });
    const queues = createClient(QueueService, transport);
    expect((await queues.getQueue({ name: "default" }, as(muster.token))).queue.name).toBe("default");
    const tail = await collect(createClient(LogService, transport).tail({}, as(muster.token)));
    expect(tail.flatMap(({ entries }) => entries).map(({ kind }) => kind)).toContain("writerElected");
    expect((await failureOf(queues.listQueues({}))).code).toBe(Code.Unauthenticated);
    expect((await failureOf(queues.listQueues({}, as(`${muster.token}0`)))).code).toBe(Code.Unauthenticated);
  });

  test("describes itself to a client that has none of its protos", async () => {
    const flags = [
      "--protocol",
      "grpc",
      "--http2-prior-knowledge",
      "--reflect-header=*",
      "-H",
      `Authorization: Bearer ${muster.token}`,
    ];
    const curl = muster.spawnProgram(`${ROOT}/node_modules/.bin/buf`, [
      "curl",
      ...flags,
      muster.url + LIST_QUEUES,
    ]);
    expect(await curl.exited).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('"name": "default"'),
    });
  });

  test("refuses a foreign Origin or Host, even with a token", async () => {
    const { headers } = as(muster.token);
    expect(await post({ ...headers, origin: "https://other.example" })).toMatchObject({
      status: 403,
      body: expect.stringContaining("--allow-origin"),
    });
    expect(await post({ ...headers, host: "other.example" })).toMatchObject({
      status: 403,
      body: expect.stringContaining("--allow-host"),
    });
    expect((await post({ ...headers, origin: "https://jobs.example", host: "head.lab" })).status).toBe(200);
  });

  test("keeps a second server out of its directory, and goes on serving", async () => {
    const { code, stderr } = await muster.cli([
      "serve",
      "--dir",
      muster.serverDir,
      "--listen",
      "127.0.0.1:0",
    ]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("is in use by another Muster process")]);
    expect(await muster.ok(["queue", "list"])).toContain("default");
  });

  test("keeps its log from other users, whatever the directory's mode", () => {
    const modes = ["log.db", "log.db-wal"].map(
      (name) => statSync(`${muster.serverDir}/${name}`).mode & 0o777,
    );
    expect(modes).toEqual([0o600, 0o600]);
  });

  test("ends a watch with UNAVAILABLE when it stops, and keeps its private admin token", async () => {
    const { token, server } = muster;
    const path = `${muster.serverDir}/admin-token`;
    expect([readFileSync(path, "utf8"), statSync(path).mode & 0o777]).toEqual([`${token}\n`, 0o600]);
    const tail = muster.log.tail({ follow: true, fromEnd: true })[Symbol.asyncIterator]();
    await tail.next();
    const ended = failureOf({ [Symbol.asyncIterator]: () => tail });
    const { code, stdout, stderr } = await server.stop();
    expect(await ended).toMatchObject({ code: Code.Unavailable, rawMessage: "the server is stopping" });
    expect([code, stdout, stderr.includes(token)]).toEqual([0, "", false]);

    chmodSync(path, 0o644);
    await expect(muster.start()).rejects.toThrow("is open to other users");
    chmodSync(path, 0o600);
    await muster.start();
    expect(muster.token).toBe(token);
  });
});

function sandbox(): Sandbox {
  const sandbox = new Sandbox();
  onTestFinished(() => sandbox.close());
  return sandbox;
}

test("with --no-auth and port 0, it reports its address, needs no token and still keeps pages out", async () => {
  const server = sandbox().spawn(["serve", "--no-auth", "--listen", "127.0.0.1:0"]);
  await server.printed(/"listening".*\n/);
  const { address } = JSON.parse(server.stderr.split("\n").find((line) => line.includes('"listening"')));
  const post = (headers) =>
    http1(address + LIST_QUEUES, { body: "{}", headers: { "content-type": "application/json", ...headers } });
  expect((await post({})).status).toBe(200);
  expect((await post({ origin: "https://other.example" })).status).toBe(403);
  expect((await post({ host: "other.example" })).status).toBe(403);
});

test.each([
  // An address set aside for documentation, which no machine has.
  [["--no-auth", "--listen", "192.0.2.1:0"], "needs a loopback address"],
  [["--listen", "50051"], "HOST:PORT"],
  [["--allow-origin", "*"], "one site's origin"],
  [["--tls-cert", "server.pem"], "--tls-cert and --tls-key go together"],
  [["--tls-cert", "server.pem", "--tls-key", "server.key"], "cannot read the certificate server.pem"],
  [["--topic", "jobs"], "--topic needs --kafka"],
])("serve %j is refused in one line", async (args, cause) => {
  const { code, stderr } = await sandbox().cli(["serve", ...args]);
  expect(code).not.toBe(0);
  expect(stderr.split("\n")[0]).toContain(cause);
});
