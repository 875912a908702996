import { once, setMaxListeners } from "node:events";
import { connect } from "node:net";
import { Code, createClient } from "@connectrpc/connect";
import { createWritableIterable } from "@connectrpc/connect/protocol";
import {
  compressionGzip,
  createConnectTransport,
  createGrpcTransport,
  createGrpcWebTransport,
} from "@connectrpc/connect-node";
import { describe, expect, test, vi } from "vitest";
import { BadFieldSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { Echo, echoDoor, waiting } from "../testing/echo.js";
import { as, collect, echoPort, failureOf, http1 } from "../testing/port.js";

// Its thread loads a schema from `gen/`, which the echo's is not in. `test/e2e/large-requests.test.ts` covers it.
vi.mock("../large-json.js", () => ({ isLargeJson: () => false }));

const SLOW = { timeout: 30_000 };
const gzip = { sendCompression: compressionGzip, compressMinBytes: 0 };

describe.each([
  ["gRPC", createGrpcTransport, {}],
  ["gRPC with gzip", createGrpcTransport, gzip],
  ["gRPC on a lean port", createGrpcTransport, { lean: true }],
  ["gRPC with gzip on a lean port", createGrpcTransport, { lean: true, ...gzip }],
  ["Connect over HTTP/1.1 on a lean port", createConnectTransport, { lean: true, httpVersion: "1.1" }],
  ["gRPC-web over HTTP/1.1", createGrpcWebTransport, { httpVersion: "1.1" }],
  ["gRPC-web over HTTP/2", createGrpcWebTransport, { httpVersion: "2" }],
  ["Connect over HTTP/1.1", createConnectTransport, { httpVersion: "1.1" }],
  ["Connect in gzipped JSON", createConnectTransport, { httpVersion: "2", useBinaryFormat: false, ...gzip }],
])("%s", (_name, createTransport, { lean, ...options }) => {
  async function start() {
    const port = await echoPort({ lean });
    return { port, echo: createClient(Echo, createTransport({ baseUrl: port.address, ...options })) };
  }

  test("answers and streams", async () => {
    const { echo } = await start();
    const text = "long ".repeat(100_000);
    expect((await echo.say({ text }, as("ada"))).text).toBe(text);
    expect((await echo.say({ text: "who" }, as("bob"))).text).toBe("bob");
    expect((await collect(echo.repeat({ count: 3 }, as("ada")))).map(({ count }) => count)).toEqual([
      1, 2, 3,
    ]);
  });

  test("refuses with a code, a cause and the field at fault", async () => {
    const { echo } = await start();
    const refusal = await failureOf(echo.say({ text: "refuse" }, as("ada")));
    expect(refusal).toMatchObject({ code: Code.InvalidArgument, rawMessage: "items[2].text: is ½ wrong �" });
    expect(refusal.findDetails(BadFieldSchema)).toMatchObject([{ path: "items[2].text" }]);
    expect((await failureOf(echo.say({}))).code).toBe(Code.Unauthenticated);
    expect((await failureOf(echo.repeat({}, as("eve")))).code).toBe(Code.Unauthenticated);
    expect((await failureOf(echo.govern({}, as("ada")))).code).toBe(Code.PermissionDenied);
    expect((await failureOf(echo.say({ text: "ramble" }, as("ada")))).rawMessage.length).toBeLessThan(1000);
  });

  test("logs an unexpected error and shows the caller only its request id", async () => {
    const { port, echo } = await start();
    const { code, rawMessage } = await failureOf(echo.repeat({ text: "crash", count: 1 }, as("ada")));
    expect(port.logged).toMatchObject([{ level: "error", err: { message: "the password is hunter2" } }]);
    expect(code).toBe(Code.Internal);
    expect(rawMessage).toBe(`internal error; see request ${port.logged[0].requestId} in the server's log`);
  });

  test("wakes a handler whose client has left", async () => {
    const { port, echo } = await start();
    const leave = new AbortController();
    const call = failureOf(echo.say({ text: "wait" }, { ...as("ada"), signal: leave.signal }));
    await vi.waitFor(() => expect(waiting.count).toBe(1), SLOW);
    leave.abort();
    await call;
    await vi.waitFor(() => expect(waiting.count).toBe(0), SLOW);
    expect(port.logged).toEqual([]);
  });

  test("ends streams and long polls with UNAVAILABLE when it stops", async () => {
    const { port, echo } = await start();
    const streams = ["deaf", "quiet"].map((text) =>
      echo.repeat({ text, count: 1 }, as("ada"))[Symbol.asyncIterator](),
    );
    for (const stream of streams) await stream.next();
    const poll = echo.say({ text: "wait" }, as("ada"));
    await vi.waitFor(() => expect(waiting.count).toBe(1), SLOW);
    const ends = [poll, ...streams.map((stream) => stream.next())].map(failureOf);
    await port.close();
    for (const end of await Promise.all(ends)) {
      expect(end).toMatchObject({ code: Code.Unavailable, rawMessage: "the server is stopping" });
    }
  });
});

test("a two-way stream is for its role, and ends once its token is revoked", async () => {
  const { echo, revoked } = await echoPort();
  expect((await failureOf(echo.chat(createWritableIterable(), as("ada")))).code).toBe(Code.PermissionDenied);
  const notes = createWritableIterable();
  const replies = echo.chat(notes, as("node"))[Symbol.asyncIterator]();
  void notes.write({ text: "who" });
  expect((await replies.next()).value.text).toBe("node");
  revoked.add("node");
  expect(await failureOf(replies.next())).toMatchObject({
    code: Code.Unauthenticated,
    rawMessage: "revoked",
  });
});

test("a call has the request id that it brings, or a new one", async () => {
  const { echo } = await echoPort();
  const idOf = async (given) => {
    let header: Headers;
    const options = {
      headers: { ...as("ada").headers, ...given },
      onHeader: (headers) => {
        header = headers;
      },
    };
    const { text } = await echo.say({ text: "id" }, options);
    expect(header.get("x-request-id")).toBe(text);
    return text;
  };
  expect(await idOf({ "x-request-id": "mine-1" })).toBe("mine-1");
  expect(await idOf({ "x-request-id": "<b>" })).not.toContain("<");
  expect(await idOf({})).not.toBe(await idOf({}));
});

test("until it has its doors, a port is alive, not ready, and UNAVAILABLE", async () => {
  const port = await echoPort({}, []);
  const statuses = () =>
    Promise.all(["healthz", "readyz"].map(async (path) => (await http1(`${port.address}/${path}`)).status));
  expect(await statuses()).toEqual([200, 503]);
  expect((await failureOf(port.echo.say({}))).code).toBe(Code.Unavailable);
  port.starting("half done");
  expect(String((await http1(`${port.address}/readyz`)).body)).toBe("not ready: half done\n");
  expect((await failureOf(port.echo.say({}))).rawMessage).toBe("the server is starting: half done");
  port.serve([echoDoor]);
  expect(await statuses()).toEqual([200, 200]);
});

test("an unknown RPC is UNIMPLEMENTED, and an unknown JSON field is not dropped", async () => {
  const bare = await echoPort({}, [{}]);
  expect(await failureOf(bare.echo.say({}))).toMatchObject({
    code: Code.Unimplemented,
    rawMessage: 'this server has no "/test.Echo/Say"',
  });
  const { address } = await echoPort();
  const headers = { ...as("ada").headers, "content-type": "application/json" };
  const { status, body } = await http1(`${address}/test.Echo/Say`, { headers, body: '{"txet":"a"}' });
  expect([status, body]).toEqual([400, expect.stringContaining("txet")]);
});

test("a preface may come a byte at a time, and a client may hang up in the middle of one", async () => {
  const { port } = await echoPort();
  await once(connect(port, "127.0.0.1").end("PR").resume(), "close");
  const socket = connect({ port, host: "127.0.0.1", noDelay: true });
  const answer = once(socket, "data");
  for (const byte of "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n") {
    await new Promise((resolve) => socket.write(byte, () => setTimeout(resolve, 1)));
  }
  const SETTINGS_FRAME = 4;
  expect((await answer)[0][3]).toBe(SETTINGS_FRAME);
  socket.destroy();
});

test("a port that is taken is named", async () => {
  const { port } = await echoPort();
  await expect(echoPort({ listen: { host: "127.0.0.1", port } })).rejects.toThrow(
    `cannot listen on 127.0.0.1:${port}: the port is in use`,
  );
});

test("a port takes calls and connections up to its limits, and again once some have ended", async () => {
  const { echo, port } = await echoPort({ limits: { openCalls: 20, connections: 10 } });
  const leave = new AbortController();
  setMaxListeners(0, leave.signal);
  const waits = Array.from({ length: 200 }, () =>
    failureOf(echo.say({ text: "wait" }, { ...as("root"), signal: leave.signal })),
  );
  const refusals = await Promise.all(waits.slice(20));
  expect(new Set(refusals.map(({ rawMessage }) => rawMessage))).toEqual(
    new Set(["the server is at its limit of 20 open calls; try again shortly"]),
  );
  expect(waiting.count).toBe(20);
  leave.abort();
  await expect.poll(() => waiting.count, SLOW).toBe(0);
  await echo.say({}, as("root"));

  const sockets = Array.from({ length: 100 }, () =>
    connect(port, "127.0.0.1")
      .on("error", () => {})
      .resume(),
  );
  await expect.poll(() => sockets.filter(({ closed }) => !closed).length, SLOW).toBe(9);
  for (const socket of sockets) socket.destroy();
});
