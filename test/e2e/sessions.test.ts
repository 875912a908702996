// exec, forward, cp, and `muster` inside a job, for a user with a Unix account of her own.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { Role } from "../../gen/muster/v1/access_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { SessionService } from "../../gen/muster/v1/session_service_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import { JobSession, newSessionId } from "../../infra/client/session.js";
import { eventually, freePort, MUSTER, shellJob, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";
import { canMakeUsers, useUnixUser } from "../support/unix-users.js";

describe.skipIf(!canMakeUsers)("inside a job", () => {
  const account = useUnixUser("ada");
  const muster = useMuster();
  const AGENT = { runAs: "", args: ["--resource", "nvidia.com/gpu=4"] };
  let [ada, watcher, agent, job] = [];

  async function start(script, who = ada, requests = {}) {
    const wanted = shellJob(script, { queue: "lab" });
    Object.assign(wanted.spec.pods[0].requests, requests);
    wanted.spec.pods[0].containers[0].env = [{ name: "OWN", value: "the job's" }];
    const [{ jobId }] = (await who.jobs.submitJobs({ jobs: [wanted] })).jobs;
    await muster.untilState(jobId, JobState.RUNNING);
    return jobId;
  }

  const exec = (value, jobId = job, who = ada, more = {}) =>
    JobSession.open(who.connection, { jobId, target: { kind: { case: "exec", value } }, ...more });

  async function finish(session) {
    const streams = [[], []];
    const end = await session.read(({ data, stderr }) => void streams[Number(stderr)].push(data));
    await session.close();
    const [stdout, stderr] = streams.map((parts) => Buffer.concat(parts).toString("latin1"));
    return { code: end.exitCode, message: end.message, stdout, stderr };
  }

  const sh = async (script, ...rest) => finish(await exec({ command: ["sh", "-c", script] }, ...rest));
  const inside = (words, ...rest) => sh(`${process.execPath} ${MUSTER} ${words}`, ...rest);

  beforeAll(async () => {
    chmodSync(muster.dir, 0o755);
    [ada, watcher] = [await person(muster, account.name, { groups: ["lab"] }), await person(muster, "bob")];
    const permissions = [
      { subjects: [{ kind: "Group", name: "lab" }], verbs: ["submit"] },
      { subjects: [{ kind: "User", name: "bob" }], verbs: ["watch", "cancel"] },
    ];
    await muster.queues.createQueue({ queue: { name: "lab", priorityFactor: 1, permissions } });
    agent = await muster.startAgent(AGENT);
    job = await start("exec sleep 600", ada, { "nvidia.com/gpu": "3" });
  });

  test("exec has the job's account, environment and devices, and gives both streams and the exit code", async () => {
    const script = 'echo "$(id -un) $OWN $CUDA_VISIBLE_DEVICES $(cat)"; echo oops >/dev/stderr; exit 7';
    expect(
      await muster.cli(["exec", job, "--stdin", "--", "sh", "-c", script], { env: ada.env, input: "fed" }),
    ).toEqual({
      code: 7,
      stdout: `${account.name} the job's 0,1,2 fed\n`,
      stderr: "oops\n",
    });
    expect(await finish(await exec({ command: ["no-such"] }))).toMatchObject({
      code: 127,
      message: expect.stringContaining("not found"),
    });
  });

  test("a step gets further variables and some of the GPUs, but cannot pass for another pod", async () => {
    const env = Object.entries({ MORE: "a 'b'", MUSTER_JOB_ID: "x", CUDA_VISIBLE_DEVICES: "3" }).map(
      ([name, value]) => ({ name, value }),
    );
    const command = ["sh", "-c", 'echo "$MORE $MUSTER_JOB_ID $CUDA_VISIBLE_DEVICES"'];
    expect((await finish(await exec({ command, env, gpus: { indexes: [2, 0] } }))).stdout).toBe(
      `a 'b' ${job} 2,0\n`,
    );
    await expect(exec({ command, gpus: { indexes: [3] } })).rejects.toThrow("has 3 GPUs");
    await expect(exec({ command }, job, ada, { rank: 1 })).rejects.toThrow("no rank 1");
  });

  test("each byte passes once, through a crash of the server and one of the agent", async () => {
    const data = randomBytes(6 * 2 ** 20);
    const session = await exec({ command: ["cat"], stdin: true });
    const outcome = finish(session);
    const written = [session.write(data.subarray(0, 3e6))];
    await muster.restart("SIGKILL");
    await written[0];
    written.push(session.write(data.subarray(3e6), true));
    await agent.kill();
    agent = await muster.startAgent(AGENT);
    const { code, stdout } = await outcome;
    const sum = (bytes) => createHash("sha256").update(bytes).digest("hex");
    expect([code, sum(Buffer.from(stdout, "latin1"))]).toEqual([0, sum(data)]);
  });

  test("a command that nobody reads waits, and is hung up on after its linger time", async () => {
    const script = "trap 'echo hung-up >fate; exit' HUP; head -c 9000000 /dev/zero; echo finished >fate";
    const target = { kind: { case: "exec", value: { command: ["sh", "-c", script] } } };
    await ada.connection
      .client(SessionService)
      .openSession({ jobId: job, id: newSessionId(), target, lingerSeconds: 2 });
    expect(await eventually(async () => (await sh("cat fate")).stdout || false)).toBe("hung-up\n");
  });

  test("a command ends with its job", async () => {
    const short = await start("until [ -e done ]; do sleep 0.1; done");
    expect(await sh("touch done; exec sleep 600", short)).toMatchObject({
      code: 143,
      message: "its job has ended",
    });
    expect((await muster.untilEnded(short)).state).toBe(JobState.SUCCEEDED);
    await expect(sh("true", short)).rejects.toThrow("has ended");
  });

  test("forward carries both directions to their ends, and only to the job's own account", async () => {
    const port = await freePort();
    const echo = `require("net").createServer({ allowHalfOpen: true }, (s) => s.pipe(s)).listen(${port}, "127.0.0.1", () => console.log("up"))`;
    const serving = await start(`exec ${process.execPath} -e '${echo}'`);
    await eventually(async () => (await muster.output(serving)).includes("up"));
    const forward = muster.spawn(["forward", serving, `0:${port}`], { env: ada.env });
    await forward.printed("Forwarding");
    const local = Number(forward.stdout.split(":")[1]);
    for (const data of [randomBytes(3e6), Buffer.from("again")])
      expect((await buffer(connect(local, "127.0.0.1").end(data))).equals(data)).toBe(true);
    await ada.jobs.cancelJobs({ selector: { jobIds: [serving] } });
    expect((await forward.exited).code).toBe(0);

    const roots = createServer((socket) => socket.on("error", () => {})).listen(0, "127.0.0.1");
    await once(roots, "listening");
    const target = { kind: { case: "port", value: roots.address().port } };
    await expect(JobSession.open(ada.connection, { jobId: job, target })).rejects.toThrow(
      "is not a process of",
    );
    roots.close();
  });

  test("cp brings a directory or a file back, also after the run, and only what its account can read", async () => {
    mkdirSync(muster.path("code"));
    const script = "mkdir -p out/deep; echo result >out/deep/a.txt; ln -s out/deep/a.txt latest";
    muster.write("code/run.sh", script);
    const ran = await muster.ok(["run", "-d", "-q", "lab", "--sync", "--", "sh", "run.sh"], {
      env: ada.env,
      cwd: muster.path("code"),
    });
    await muster.untilState(ran, JobState.SUCCEEDED);
    muster.write("here/out/mine", "kept");
    await muster.ok(["cp", `${ran}:out`, "here"], { env: ada.env });
    await muster.ok(["cp", `${ran}:latest`, "here/b.txt"], { env: ada.env });
    expect(
      ["out/deep/a.txt", "b.txt", "out/mine"].map((name) => readFileSync(muster.path("here", name), "utf8")),
    ).toEqual(["result\n", "result\n", "kept"]);
    const closed = muster.write("closed", "root's", 0o600);
    expect(await muster.cli(["cp", `${job}:${closed}`, "here"], { env: ada.env })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Permission denied"),
    });
    expect(readdirSync(muster.path("here"))).toEqual(["b.txt", "out"]);
  });

  test("cp leaves out the links that lead elsewhere, and copies nothing into a job", async () => {
    await sh("mkdir links; cd links; touch file; ln -s file near; ln -s /opt/data far; ln -s ../../x up");
    const { code, stderr } = await muster.cli(["cp", `${job}:links`, "links"], { env: ada.env });
    expect([code, readdirSync(muster.path("links"))]).toEqual([1, ["file", "near"]]);
    expect(stderr).toContain('far" was left out: it is a link to the absolute path "/opt/data"');
    expect(stderr).toContain('up" was left out: it is a link that would lead out');
    expect((await muster.cli(["cp", "links", `${job}:`])).stderr).toContain("into a job is not supported");
  });

  test("someone who may not see the job is told who may enter it", async () => {
    const { env } = await person(muster, "eve");
    for (const args of [
      ["exec", job, "true"],
      ["shell", job],
      ["forward", job, "0:80"],
    ])
      expect((await muster.cli(args, { env })).stderr).toContain("only the owner");
  });

  test("a watcher is refused at each, and so is a lesser token of an admin", async () => {
    for (const kind of [
      { case: "exec", value: {} },
      { case: "attach", value: {} },
      { case: "port", value: 80 },
      { case: "path", value: "." },
    ])
      await expect(JobSession.open(watcher.connection, { jobId: job, target: { kind } })).rejects.toThrow(
        "only the owner",
      );
    const target = { kind: { case: "exec", value: { command: ["true"] } } };
    const { session } = await ada.connection
      .client(SessionService)
      .openSession({ jobId: job, id: newSessionId(), target });
    await expect(watcher.connection.client(SessionService).writeSession({ session })).rejects.toThrow(
      "only whoever opened",
    );
    const asRoot = await start("exec sleep 600", await person(muster, account.name, { role: Role.ADMIN }));
    await expect(sh("id", asRoot)).rejects.toThrow("an admin's token");
  });

  test("the audit has each session, and none of its arguments or bytes", async () => {
    await finish(await exec({ command: ["printf", "hush-hush"] }));
    const audit = await muster.ok(["audit", "--json"]);
    expect(audit).toContain('exec \\"printf\\"');
    expect(audit.match(/forward to port/g)).toHaveLength(2);
    expect(audit).not.toContain("hush-hush");
  });

  test("muster needs no login there, acts as the owner on jobs alone, and stops with the run", async () => {
    const temporary = await person(muster, account.name, { groups: ["lab"] });
    const parent = await start("exec sleep 600", temporary);
    expect((await sh("env", parent)).stdout).not.toMatch(/TOKEN|muster_[0-9a-f]{20}/);
    expect(await inside("run --quiet -q lab -e A=secret -- sh -c 'echo $A; id -un'", parent)).toMatchObject({
      code: 0,
      stdout: `secret\n${account.name}\n`,
    });
    expect((await inside("token list", parent)).stderr).toContain("acts on jobs alone");
    await muster.client(TokenService).revokeTokens({ which: { case: "id", value: temporary.id } });
    expect((await inside("run -q lab -- true", parent)).stderr).toContain("no longer holds");
    expect(await inside("exec $MUSTER_JOB_ID -- sh -c 'exit 5'", parent)).toMatchObject({ code: 5 });

    const socket = (await sh("printf %s $MUSTER_SOCKET", parent)).stdout;
    expect((await sh("stat -c %a-%U $MUSTER_SOCKET", parent)).stdout).toBe(`600-${account.name}\n`);
    const [{ id: runId }] = (await ada.jobs.getJob({ jobId: parent })).runs;
    const headers = { "muster-run": `${parent}/${runId}` };
    await expect(watcher.jobs.getJob({ jobId: parent }, { headers })).rejects.toThrow("only an agent");
    const elsewhere = await person(muster, "machine", { role: Role.AGENT, cluster: "other" });
    await expect(elsewhere.jobs.getJob({ jobId: parent }, { headers })).rejects.toThrow("not this agent's");
    await ada.jobs.cancelJobs({ selector: { jobIds: [parent] } });
    await muster.untilEnded(parent);
    expect(existsSync(socket)).toBe(false);
    await expect(muster.jobs.getJob({ jobId: parent }, { headers })).rejects.toThrow("is over");
  });
});
