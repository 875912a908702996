import { once } from "node:events";
import { chmodSync, existsSync, linkSync, lstatSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { afterAll, afterEach, beforeEach, expect, test, vi } from "vitest";
import { AssignmentSchema } from "../../gen/muster/v1/agent_service_pb.js";
import { createLogger } from "../support/logger.js";
import { serveJob } from "./job-calls.js";
import { JobSockets } from "./job-socket.js";

const folder = await vi.hoisted(async () => (await import("node:fs")).mkdtempSync("/tmp/muster-test-"));
vi.mock("node:os", async (original) => ({ ...(await original()), tmpdir: () => folder }));
vi.mock("./job-calls.js", () => ({ serveJob: vi.fn((socket, _, { jobId }) => socket.write(jobId)) }));

let sockets: JobSockets;
beforeEach(() => {
  vi.mocked(serveJob).mockClear();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  sockets = new JobSockets({}, createLogger({ level: "silent" }));
});
afterEach(() => {
  sockets.leave();
  vi.useRealTimers();
});

afterAll(() => rmSync(folder, { recursive: true }));

async function start(jobId: string, owner = "ada") {
  const assignment = create(AssignmentSchema, { ref: { jobId, runId: "run" }, owner });
  const path = (await sockets.attach(assignment, process.getuid())).MUSTER_SOCKET;
  return { path, file: lstatSync(path), end: () => sockets.detach(assignment.ref) };
}

const greeting = async (socket) => String((await once(socket, "data"))[0]);

test("an ended pod's socket serves its owner's next pod, under another name and with no old connection", async () => {
  const first = await start("first");
  const old = connect(first.path);
  expect(await greeting(old)).toBe("first");
  first.end();
  expect(existsSync(first.path)).toBe(false);
  await once(old, "close");

  const others = await start("other", "grace");
  const second = await start("second");
  expect(others.file.ino).not.toBe(first.file.ino);
  expect(second.file.ino).toBe(first.file.ino);
  expect(await greeting(connect(second.path))).toBe("second");

  for (const pod of [others, second]) pod.end();
  const [spare, other] = readdirSync(folder);
  expect(other).toBeDefined();
  await once(connect(join(folder, spare)).resume(), "close");
  expect(serveJob).toHaveBeenCalledTimes(2);
  vi.runAllTimers();
  expect(readdirSync(folder)).toEqual([]);
});

test.each([
  ["opened to others", (path) => chmodSync(path, 0o666)],
  ["linked to", (path) => linkSync(path, `${path}.link`)],
  ["deleted", (path) => rmSync(path)],
  [
    "replaced",
    (path) => {
      rmSync(path);
      writeFileSync(path, "", { mode: 0o600 });
    },
  ],
])("a socket that a job has %s is not used again", async (_, change) => {
  const first = await start("first");
  change(first.path);
  first.end();
  const second = await start("second");
  expect([second.file.isSocket(), second.file.mode & 0o777, second.file.nlink]).toEqual([true, 0o600, 1]);
  expect(await greeting(connect(second.path))).toBe("second");
  second.end();
});
