// The API server is a stand-in here, since a real one passes these calls on to a kubelet and its runtime.
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { afterAll, beforeAll, expect, test } from "vitest";
import { WebSocketServer } from "ws";
import { AssignmentSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { Api } from "./api.js";
import { KubernetesSessions } from "./sessions.js";

const ref = { jobId: "j", runId: "r", pod: 0 };
const assignment = create(AssignmentSchema, { ref, attempt: 1, pod: { containers: [{ name: "main" }] } });
const [dir, closing] = [mkdtempSync(join(tmpdir(), "muster-test-")), new AbortController()];
const frame = (channel, data) => Buffer.concat([Buffer.of(channel), Buffer.from(data)]);
let [server, sessions] = [];

beforeAll(async () => {
  const verifyClient = ({ req }, done) => done(!req.url.includes("ports=1"), 403, '{"message":"forbidden"}');
  server = new WebSocketServer({ host: "127.0.0.1", port: 0, verifyClient });
  await once(server, "listening");
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, "insecure-skip-tls-verify": true };
  const contexts = [{ name: "c", context: { cluster: "c", user: "c" } }];
  const config = {
    clusters: [{ name: "c", cluster }],
    users: [{ name: "c", user: { token: "t" } }],
    contexts,
    "current-context": "c",
  };
  writeFileSync(join(dir, "config"), JSON.stringify(config));
  sessions = new KubernetesSessions(
    new Api({ kubeconfig: join(dir, "config") }, closing.signal),
    () => assignment,
  );
});

afterAll(() => {
  closing.abort();
  server.close();
  rmSync(dir, { recursive: true });
});

async function open(id, target) {
  const [[socket, request]] = await Promise.all([
    once(server, "connection"),
    sessions.open(ref, id, target, 60_000),
  ]);
  return { socket, request };
}

const write = (id, fields) =>
  sessions.call(ref, id, { kind: "write", offset: 0, data: "", eof: false, readOffset: 0, ...fields });

async function readAll(id) {
  const streams = ["", ""];
  for (let offset = 0; ; ) {
    const { chunks, end } = await sessions.call(ref, id, { kind: "read", offset });
    for (const { data, stderr } of chunks) streams[Number(stderr)] += atob(data);
    offset = streams[0].length + streams[1].length;
    await write(id, { readOffset: offset });
    if (end) return { streams, end };
  }
}

test("a command gets its input and its end, and gives both streams and its exit code", async () => {
  const value = { command: ["cat", "a b"], env: [{ name: "A", value: "1" }], stdin: true, container: "" };
  const { socket, request } = await open("cat", { case: "exec", value });
  const { pathname, searchParams } = new URL(request.url, "http://api");
  expect([pathname, request.headers.authorization]).toEqual([
    "/api/v1/namespaces/default/pods/muster-j-1-0/exec",
    "Bearer t",
  ]);
  expect(searchParams.getAll("command")).toEqual(["env", "--", "A=1", "cat", "a b"]);
  const large = "x".repeat(50_000);
  socket.on("message", (message) => {
    if (message[0] === 0) return socket.send(frame(2, message.subarray(1)));
    expect([...message]).toEqual([255, 0]);
    for (let count = 0; count < 100; count++) socket.send(frame(1, large));
    socket.send(
      frame(
        3,
        JSON.stringify({ status: "Failure", details: { causes: [{ reason: "ExitCode", message: "7" }] } }),
      ),
    );
    socket.close();
  });
  await write("cat", { data: btoa("fed"), eof: true });
  const { streams, end } = await readAll("cat");
  expect([streams[0].length, streams[1], end]).toEqual([5_000_000, "fed", { exitCode: 7 }]);
});

test("a command whose connection breaks has not succeeded", async () => {
  const { socket } = await open("cut", {
    case: "exec",
    value: { command: ["top"], container: "", terminal: { columns: 80, rows: 24 } },
  });
  expect((await once(socket, "message"))[0]).toEqual(frame(4, '{"Width":80,"Height":24}'));
  socket.terminate();
  expect((await readAll("cut")).end).toMatchObject({
    exitCode: 1,
    message: expect.stringContaining("broke"),
  });
});

test("a port's data comes without the number that starts each channel, and a refusal with its reason", async () => {
  const { socket } = await open("port", { case: "port", value: 8888 });
  for (const message of [frame(0, [0xb8, 0x22]), frame(1, [0xb8, 0x22]), frame(0, "hello")])
    socket.send(message);
  socket.close();
  expect(await readAll("port")).toEqual({ streams: ["hello", ""], end: { exitCode: 0 } });
  await expect(sessions.open(ref, "no", { case: "port", value: 1 }, 60_000)).rejects.toThrow("forbidden");
});
