import { readFileSync } from "node:fs";
import { Code } from "@connectrpc/connect";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { LogService } from "../../gen/muster/v1/log_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { failureOf } from "../../infra/rpc/testing/port.js";
import { freePorts } from "../support/free-ports.js";
import { kafkaAvailable, kafkaBrokers } from "../support/kafka.js";
import { eventually, Muster, shellJob } from "../support/muster.js";
import { person } from "../support/people.js";
import { type Replicas, startReplicas } from "../support/replicas.js";

describe.skipIf(!kafkaAvailable)("three servers on one topic", () => {
  let replicas: Replicas;
  beforeAll(async () => {
    replicas = await startReplicas({ kafka: await kafkaBrokers() });
  });
  afterAll(() => replicas?.close());

  test("a write through one follower is read at once on the other, under the caller's name", async () => {
    const [one, other] = await replicas.followers();
    const ada = await person(one, "ada");
    const reader = other.connectAs(ada.secret).client(JobService);
    for (let round = 0; round < 20; round++) {
      const { jobs } = await ada.jobs.submitJobs({ jobs: [shellJob("true")] });
      expect(await reader.getJob({ jobId: jobs[0].jobId })).toMatchObject({ owner: "ada" });
      await reader.cancelJobs({ selector: { jobIds: [jobs[0].jobId] } });
    }
  });

  test("a token that is revoked through one server ends its watch on another", async () => {
    const [one, other] = await replicas.followers();
    const { secret, id } = await person(one, "rita");
    const log = other.connectAs(secret).client(LogService);
    const tail = log.tail({ follow: true, fromEnd: true })[Symbol.asyncIterator]();
    await tail.next();
    const ended = failureOf({ [Symbol.asyncIterator]: () => tail });
    await one.client(TokenService).revokeTokens({ which: { case: "id", value: id } });
    expect((await ended).rawMessage).toContain("was revoked");
  });

  test("a follower passes on refusals, and the other protocols", async () => {
    const [follower] = await replicas.followers();
    await expect(follower.submit("true", { queue: "nope" })).rejects.toThrow('queue "nope" does not exist');
    const stranger = follower.connectAs("wrong").client(JobService);
    await expect(stranger.submitJobs({})).rejects.toMatchObject({ code: Code.Unauthenticated });

    const post = (path: string, body: object, headers = {}) =>
      fetch(`${follower.url}${path}`, {
        method: "POST",
        headers: {
          authorization: `Bearer ${replicas.token}`,
          "content-type": "application/json",
          ...headers,
        },
        body: JSON.stringify(body),
      });
    const create = "/muster.v1.QueueService/CreateQueue";
    const connected = await post(
      create,
      { queue: { name: "by-connect", priorityFactor: 1 } },
      { origin: follower.url },
    );
    expect([connected.status, (await connected.text()).includes("by-connect")]).toEqual([200, true]);
    expect((await post(create, { queue: { name: "x" } }, { origin: "http://other.test" })).status).toBe(403);
    expect((await post("/v1/queue", { name: "by-rest", priorityFactor: 1 })).status).toBe(200);
    expect((await post("/v1/queue", { name: "by-rest", priorityFactor: 1 })).status).toBe(409);
  });

  test("a replica that was not given the admin token says so, at its start and at a write", async () => {
    const [port] = await freePorts(1);
    const odd = new Muster(port, { kafka: await kafkaBrokers(), topic: replicas.topic });
    try {
      await odd.start();
      await eventually(() => odd.server.stderr.includes("made a new admin token"));
      await expect(odd.submit("true")).rejects.toThrow("give every replica the same DIR/admin-token");
    } finally {
      await odd.close();
    }
    for (const { server } of replicas.servers) expect(server.stderr).not.toContain("made a new admin token");
  });

  test("a job, its agent, an exec and a waiting CLI run through kill -9 of the writer, which comes back as a follower", async () => {
    const [writer, [follower, other]] = [await replicas.writer(), await replicas.followers()];
    await follower.startAgent({ args: ["--address", replicas.addresses] });
    const [runs, gate] = [follower.path("runs"), follower.path("gate")];
    const script = `echo run >> ${runs}; echo before; until [ -e ${gate} ]; do sleep 0.1; done; echo after`;
    const address = [writer, other].map((server) => server.address).join(",");
    const flags = ["--address", address, "--token", replicas.token];
    const cli = follower.spawn(["run", ...flags, "--", "sh", "-c", script]);
    await cli.printed("before");
    const [running] = (await other.jobs.listJobs({ states: [JobState.RUNNING] })).jobs;
    const viaFollower = ["--address", other.address, "--token", replicas.token];
    const exec = other.spawn(["exec", ...viaFollower, running.id, "--stdin", "--", "cat"], {
      keepInput: true,
    });
    exec.child.stdin.write("one\n");
    await exec.printed("one");

    await writer.server.kill();
    exec.child.stdin.end("two\n");
    // The follower holds a call until there is a writer again, so a client with one address needs no retry.
    const jobId = await eventually(() => other.submit("echo hello"));
    expect(await exec.exited).toMatchObject({ code: 0, stdout: "one\ntwo\n" });
    follower.write("gate", "");
    expect(await cli.exited).toMatchObject({ code: 0, stdout: "before\nafter\n" });
    expect(readFileSync(runs, "utf8")).toBe("run\n");

    await writer.start();
    expect(await replicas.writer()).not.toBe(writer);
    expect((await writer.untilEnded(jobId)).state).toBe(JobState.SUCCEEDED);
    expect(await writer.output(jobId)).toBe("hello\n");
    expect((await writer.jobs.explainJob({ jobId })).explanation?.summary).toMatch(/succeeded/i);
  });

  test("a frozen writer is replaced, followers answer queries meanwhile, and it wakes to give no stale answer", async () => {
    const [writer, followers] = [await replicas.writer(), await replicas.followers()];
    const before = await writer.submit("true");
    writer.server.signal("SIGSTOP");
    expect((await followers[0].jobs.getJob({ jobId: before })).id).toBe(before);
    const connection = replicas.connect([writer, ...followers]);
    const { jobs } = await retrying(connection, () =>
      connection.client(JobService).submitJobs({ jobs: [shellJob("true", { clientId: "frozen" })] }),
    );
    const { jobId } = jobs[0];
    const asked = retrying(writer.connection, () => writer.jobs.getJob({ jobId }));
    writer.server.signal("SIGCONT");
    expect((await asked).id).toBe(jobId);
    expect(await eventually(() => writer.submit("true", { clientId: "frozen" }))).toBe(jobId);
  });

  test("a writer that is stopped hands over, down to the last server", async () => {
    for (let left = 2; left > 0; left--) {
      const writer = await replicas.writer();
      expect((await writer.server.stop()).code).toBe(0);
      const survivor = replicas.servers.find(({ server }) => server.running);
      expect(await survivor?.submit("true")).toHaveLength(26);
    }
  });
});
