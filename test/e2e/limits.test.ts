// Each limit as it ships, just below and far above, on one server whose heap is capped.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:http2";
import { gzipSync } from "node:zlib";
import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { Code } from "@connectrpc/connect";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { MAX_JOBS_PER_REQUEST } from "../../domain/jobs/submit.js";
import {
  GetJobRequestSchema,
  ListJobsRequestSchema,
  SubmitJobsRequestSchema,
} from "../../gen/muster/v1/job_service_pb.js";
import { TailRequestSchema } from "../../gen/muster/v1/log_service_pb.js";
import { DEFAULT_LIMITS as LIMITS } from "../../infra/rpc/guards/limits.js";
import { as, envelope, http1, rawGrpc } from "../../infra/rpc/testing/port.js";
import { eventually, freePort, Muster, shellJob } from "../support/muster.js";
import { person } from "../support/people.js";

const MIB = 2 ** 20;
const HEAP_CAP_MIB = 512;
const RESIDENT_CAP_MIB = 1536;
const RATE = 20;
const JOBS = "/muster.v1.JobService";
const TAIL = "/muster.v1.LogService/Tail";

const encoded = (schema, fields) => toBinary(schema, create(schema, fields));
/** A message of that many bytes, all in a field that no request has. */
const padding = (bytes: number) =>
  new BinaryWriter()
    .tag(15, WireType.LengthDelimited)
    .bytes(Buffer.alloc(bytes - 5))
    .finish();

function cappedServer(args: string[]): () => Muster {
  let muster: Muster;
  beforeAll(async () => {
    muster = new Muster(await freePort());
    muster.nodeFlags.push(`--max-old-space-size=${HEAP_CAP_MIB}`);
    await muster.start(args);
  });
  afterEach(async () => {
    await muster.server.until(async () => (await muster.queues.listQueues({})).queues.length > 0);
    if (process.platform !== "linux") return;
    const peakKib = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${muster.server.pid}/status`, "utf8"))[1];
    expect(peakKib / 1024).toBeLessThan(RESIDENT_CAP_MIB);
  });
  afterAll(() => muster.close());
  return () => muster;
}

function outcomeOf({ headers, trailers }) {
  const { "grpc-status": status, "grpc-message": message = "" } = { ...headers, ...trailers };
  return `${status === "0" ? "OK" : Code[status]} ${decodeURIComponent(message)}`.trim();
}

const tally = (outcomes: string[]) =>
  outcomes.reduce((counts, each) => Object.assign(counts, { [each]: (counts[each] ?? 0) + 1 }), {});

describe("one request", () => {
  const server = cappedServer(["--rate-limit", String(RATE)]);
  const grpc = async (path, message, headers = {}, flags = 0) =>
    outcomeOf(
      await rawGrpc(server().url)(path, [envelope(message, flags)], {
        ...as(server().token).headers,
        ...headers,
      }),
    );
  const json = async (path, body) => {
    const headers = { ...as(server().token).headers, "content-type": "application/json" };
    return (await http1(server().url + path, { body, headers })).body;
  };

  test.each(["application/grpc", "application/grpc-web"])("its size, in %s", async (type) => {
    const send = (bytes) =>
      rawGrpc(server().url)(`${JOBS}/ListJobs`, [envelope(padding(bytes))], {
        ...as(server().token).headers,
        "content-type": type,
      }).then((answer) => `${answer.body}grpc-status: ${answer.trailers["grpc-status"]}`);
    expect(await send(LIMITS.messageBytes)).toContain("grpc-status: 0");
    expect(await send(8 * LIMITS.messageBytes)).toContain("grpc-status: 8");
  });

  test("its size once decompressed", async () => {
    const send = (zipped) => grpc(`${JOBS}/ListJobs`, zipped, { "grpc-encoding": "gzip" }, 1);
    const full = gzipSync(padding(LIMITS.messageBytes));
    expect(await send(full)).toBe("OK");
    expect(await send(Buffer.concat(Array(512).fill(full)))).toMatch(
      /^ResourceExhausted .* once decompressed/,
    );
  });

  test("its size where no token is needed", async () => {
    const send = (bytes) => grpc("/grpc.health.v1.Health/Check", padding(bytes), { authorization: "" });
    expect(await send(LIMITS.publicMessageBytes)).toBe("OK");
    expect(await send(LIMITS.messageBytes)).toMatch(/^ResourceExhausted .*larger than 65536 bytes/);
  });

  test("its nesting", async () => {
    const send = (depth) =>
      json(`${JOBS}/ListJobs`, `{"inner":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`);
    // No request of Muster's is that deep. This one gets as far as having its keys checked.
    expect(await send(LIMITS.nesting)).toContain("inner");
    expect(await send(1_000_000)).toContain("nested more than 100 levels");
  });

  test("its fields and list items", async () => {
    const send = (items) =>
      grpc(`${JOBS}/ListJobs`, encoded(ListJobsRequestSchema, { states: Array(items).fill(1) }));
    expect(await send(LIMITS.fields - 1)).toBe("OK");
    const emptyJobs = Buffer.alloc(LIMITS.messageBytes, Buffer.from([10, 0]));
    expect(await grpc(`${JOBS}/SubmitJobs`, emptyJobs)).toMatch(/^ResourceExhausted .*500000 fields/);
  });

  test("its jobs", async () => {
    const one = encoded(SubmitJobsRequestSchema, { jobs: [shellJob("true")] });
    const send = (jobs) => grpc(`${JOBS}/SubmitJobs`, Buffer.concat(Array(jobs).fill(one)));
    expect(await send(MAX_JOBS_PER_REQUEST)).toBe("OK");
    expect(await send(3 * MAX_JOBS_PER_REQUEST)).toMatch(/^InvalidArgument .*the limit is 10000/);
    expect((await server().queues.getQueue({ name: "default" })).queuedJobs).toBe(MAX_JOBS_PER_REQUEST);
  });

  test("a caller's rate", async () => {
    const burst = async (user, calls) => {
      const [send, { secret }] = [rawGrpc(server().url), await person(server(), user)];
      const call = () =>
        send(`${JOBS}/ListJobs`, [envelope(Buffer.alloc(0))], as(secret).headers).then(outcomeOf);
      return tally(await Promise.all(Array.from({ length: calls }, call)));
    };
    const refusal = `Unavailable one caller is limited to ${RATE} calls a second; try again shortly`;
    expect(Object.keys(await burst("hasty", 45 * RATE)).sort()).toEqual(["OK", refusal]);
    expect(await burst("calm", 5 * RATE)).toEqual({ OK: 5 * RATE });
  });
});

describe("many calls at once", () => {
  const server = cappedServer(["--rate-limit", "0"]);

  /** Starts calls, 400 to a connection. Each tells how it began, or how it ended if it got no message. */
  function open(count: number, path: string, token: string, body: Buffer, { end = true, reads = true } = {}) {
    const sessions = Array.from({ length: Math.ceil(count / 400) }, () =>
      connect(server().url, { maxSessionMemory: 4096 }).on("error", () => {}),
    );
    onTestFinished(() => sessions.forEach((session) => void session.destroy()));
    const headers = {
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      ...as(token).headers,
    };
    const outcomes: string[] = [];
    const streams = Array.from({ length: count }, (_, index) => {
      const stream = sessions[index % sessions.length].request(headers).on("error", () => {});
      stream[end ? "end" : "write"](body);
      if (reads) stream.once("data", () => outcomes.push("open"));
      stream.once("trailers", (trailers) => outcomes.push(outcomeOf({ headers: {}, trailers })));
      return stream;
    });
    return { streams, outcomes };
  }

  async function metric(name: string): Promise<number> {
    const text = await (await fetch(`${server().url}/metrics`, as(server().token))).text();
    return Number(new RegExp(`^${name} (.*)`, "m").exec(text)[1]);
  }
  const untilOpenCalls = (most: number) =>
    eventually(async () => (await metric("muster_open_calls")) <= most + 1);

  test("a caller's open streams", async () => {
    const [{ secret }, other] = [await person(server(), "watchful"), await person(server(), "other")];
    const follow = envelope(encoded(TailRequestSchema, { follow: true, fromEnd: true }));
    const { outcomes } = open(2 * LIMITS.openCallsPerCaller, TAIL, secret, follow);
    await eventually(() => outcomes.length === 2 * LIMITS.openCallsPerCaller);
    expect(tally(outcomes)).toEqual({
      open: LIMITS.openCallsPerCaller,
      "Unavailable one caller is limited to 2048 open calls; try again shortly": LIMITS.openCallsPerCaller,
    });
    await other.jobs.listJobs({});
  });

  test("the bytes of a caller's unfinished requests", async () => {
    await untilOpenCalls(0);
    const { secret } = await person(server(), "slow");
    const whole = envelope(padding(4 * MIB));
    const fitting = LIMITS.bytesInFlight / 2 / (4 * MIB) - 1;
    const within = open(fitting, `${JOBS}/ListJobs`, secret, whole, { end: false });
    for (const stream of within.streams) await new Promise((written) => stream.write("", written));
    for (const stream of within.streams) stream.end();
    await eventually(() => tally(within.outcomes).OK === fitting);

    const { outcomes } = open(10 * fitting, `${JOBS}/ListJobs`, secret, whole, { end: false });
    await eventually(() => outcomes.length >= 9 * fitting - 1);
    expect(Object.keys(tally(outcomes))).toEqual([
      expect.stringMatching(/^Unavailable .* bytes of requests/),
    ]);
  });

  test("replies that nobody reads", async () => {
    await untilOpenCalls(0);
    const jobId = await server().submit("x".repeat(100_000), {
      spec: { annotations: Object.fromEntries([..."abcdefghi"].map((key) => [key, "x".repeat(100_000)])) },
    });
    const request = envelope(encoded(GetJobRequestSchema, { jobId }));
    const fitting = Math.floor(LIMITS.unreadBytes / 1_010_000);
    const within = open(fitting, `${JOBS}/GetJob`, server().token, request, { reads: false });
    await Promise.all(within.streams.map((stream) => once(stream, "response")));
    for (const stream of within.streams) stream.resume();
    await eventually(() => tally(within.outcomes).OK === fitting);

    for (const [path, body] of [
      [`${JOBS}/GetJob`, request],
      [TAIL, envelope(Buffer.alloc(0))],
    ]) {
      const { streams } = open(4 * fitting, path, server().token, body, { reads: false });
      await eventually(() => streams.filter(({ closed }) => closed).length >= 3 * fitting - 2);
      await untilOpenCalls(fitting + 2);
    }
  });
});
