import { once } from "node:events";
import { createServer as createHttp1Server } from "node:http";
import { createServer } from "node:http2";
import { Code, ConnectError } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { expect, onTestFinished, test } from "vitest";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { LogService } from "../../gen/muster/v1/log_service_pb.js";
import { connect } from "./connection.js";
import { readOutput, submitJobs } from "./jobs.js";
import { tailLog } from "./tail.js";

async function listen(server) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  const stop = () => {
    cut();
    server.close();
  };
  onTestFinished(stop);
  return { address: `127.0.0.1:${server.address().port}`, cut, stop };
}

const serve = (service, handlers) =>
  listen(createServer(connectNodeAdapter({ routes: (router) => router.service(service, handlers) })));

function connectTo(...servers) {
  const connection = connect({ addresses: servers.map(({ address }) => address) });
  onTestFinished(() => connection.close());
  return connection;
}

test("a call goes to the first server that is there, and fails at once if none is", async () => {
  const [gone, live] = [await serve(JobService, {}), await serve(JobService, { submitJobs: () => ({}) })];
  gone.stop();
  await expect(submitJobs(connectTo(gone, live), {})).resolves.toMatchObject({ jobs: [] });
  await expect(submitJobs(connectTo(gone), {})).rejects.toThrow(
    `no server answers at http://${gone.address} (connection refused)`,
  );
});

test("another program on the port is named as such", async () => {
  const other = await listen(createHttp1Server());
  await expect(submitJobs(connectTo(other), {})).rejects.toThrow(/is not Muster/);
});

test("a submit whose answer is lost is sent again under the same client ids", async () => {
  const received = [];
  const server = await serve(JobService, {
    submitJobs({ jobs }) {
      received.push(jobs.map((job) => job.clientId));
      if (received.length === 1) server.cut();
      return { jobs: jobs.map(() => ({ jobId: "j", duplicate: true })) };
    },
  });
  const { jobs } = await submitJobs(connectTo(server), { jobs: [{}, { clientId: "mine" }] });
  expect(received).toEqual([[expect.stringMatching(/.{32}/), "mine"], received[0]]);
  expect(jobs.map((job) => job.duplicate)).toEqual([false, true]);
});

test("a request that cannot be encoded is no outage, and the connection goes on", async () => {
  const connection = connectTo(await serve(JobService, { submitJobs: () => ({}) }));
  const refusal = { code: Code.InvalidArgument, rawMessage: expect.stringContaining("cannot be encoded") };
  await expect(connection.client(JobService).listJobs({ pageSize: -1 })).rejects.toMatchObject(refusal);
  await expect(readOutput(connection, { attempt: -1 }).next()).rejects.toMatchObject(refusal);
  await expect(submitJobs(connection, {})).resolves.toMatchObject({ jobs: [] });
});

test("a refusal is not repeated", async () => {
  let calls = 0;
  const server = await serve(JobService, {
    submitJobs() {
      throw new ConnectError(`refusal ${++calls}`, Code.Internal);
    },
  });
  await expect(submitJobs(connectTo(server), {})).rejects.toThrow("refusal 1");
});

test("output that breaks off between cursors is neither lost nor repeated", async () => {
  const chunks = [..."abcdef"].map((text, at) => ({
    data: Buffer.from(text),
    cursor: BigInt(at % 2 ? at + 1 : 0),
  }));
  const server = await serve(JobService, {
    async *readOutput({ cursors }) {
      const from = Number(cursors[0] ?? 0);
      yield* chunks.slice(from, from + 3);
      if (from + 3 < chunks.length) throw new ConnectError("stopping", Code.Unavailable);
    },
  });
  let text = "";
  for await (const { data } of readOutput(connectTo(server), {})) text += Buffer.from(data);
  expect(text).toBe("abcdef");
});

test("a tail from the end resumes where it was, and leaving it ends the call", async () => {
  const calls = [];
  const server = await serve(LogService, {
    async *tail({ afterPosition, fromEnd }, { signal }) {
      calls.push(signal);
      const position = (fromEnd ? 10n : afterPosition) + 1n;
      yield { position, entries: [{ position }] };
      await once(signal, "abort");
    },
  });
  const positions = [];
  for await (const { position } of tailLog(connectTo(server), { fromEnd: true, follow: true })) {
    if (positions.push(position) === 3) break;
    server.cut();
  }
  expect(positions).toEqual([11n, 12n, 13n]);
  await expect.poll(() => calls.at(-1).aborted, { timeout: 30_000 }).toBe(true);
});
