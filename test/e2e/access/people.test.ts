import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Code } from "@connectrpc/connect";
import { describe, expect, test } from "vitest";
import { Role } from "../../../gen/muster/v1/access_pb.js";
import { LogService } from "../../../gen/muster/v1/log_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { TokenService } from "../../../gen/muster/v1/token_service_pb.js";
import { collect, failureOf, http1 } from "../../../infra/rpc/testing/port.js";
import { shellJob, useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

const NEVER_RUNS = { spec: { cluster: "nowhere" } };

function filesUnder(dir: string): string[] {
  return readdirSync(dir, { recursive: true })
    .map((name) => join(dir, name))
    .filter((path) => statSync(path).isFile());
}

/** A stream whose first message has come. */
async function opened<T>(stream: AsyncIterable<T>): Promise<AsyncIterable<T>> {
  const iterator = stream[Symbol.asyncIterator]();
  await iterator.next();
  return { [Symbol.asyncIterator]: () => iterator };
}

describe("a server with several people", () => {
  const muster = useMuster({ args: ["--log-level", "debug"] });
  const tokens = () => muster.client(TokenService);
  const submit = async (who, job = {}) =>
    (await who.jobs.submitJobs({ jobs: [shellJob("true", { ...NEVER_RUNS, ...job })] })).jobs[0].jobId;

  test("a token is made, used to sign in, listed and revoked from the command line", async () => {
    const secret = await muster.ok(["token", "create", "ada", "--group", "vision,ops", "--expires", "90d"]);
    const env = {
      XDG_CONFIG_HOME: muster.path("ada"),
      XDG_STATE_HOME: muster.path("ada"),
      MUSTER_ADDRESS: "",
    };
    const wrong = await muster.cli(["login", muster.address], { env, input: `${secret}0` });
    expect([wrong.code, wrong.stderr]).toEqual([1, "muster: this server does not know that token\n"]);
    const login = await muster.cli(["login", muster.address], { env, input: `\ufeff${secret}\r\n` });
    expect([login.code, login.stderr]).toEqual([0, expect.stringContaining("as ada (user) until")]);

    const own = await muster.json(["token", "show"], { env });
    expect(own).toMatchObject({
      user: "ada",
      groups: ["vision", "ops"],
      role: "ROLE_USER",
      creator: "admin",
    });
    expect(await muster.ok(["token", "list"])).toMatch(
      new RegExp(`${own.id} +ada +user +vision,ops +- +valid`),
    );
    await muster.ok(["token", "revoke", "--user", "ada"]);
    expect((await muster.cli(["jobs"], { env })).stderr).toContain(`token ${own.id} was revoked at`);

    const saved = muster.path("ada/muster/login.json");
    expect(statSync(saved).mode & 0o777).toBe(0o600);
    chmodSync(saved, 0o644);
    expect((await muster.cli(["jobs"], { env })).stderr).toContain("open to other users");
    expect((await muster.cli(["logout"], { env })).stderr).toBe("Signed out.\n");
  });

  test("basic credentials take the token as the password, under its own user's name", async () => {
    const { secret } = await person(muster, "basil");
    const statusAs = async (name) => {
      const authorization = `basic ${btoa(`${name}:${secret}`)}`;
      const headers = { authorization, "content-type": "application/json" };
      return (await http1(`${muster.url}/muster.v1.JobService/ListJobs`, { body: "{}", headers })).status;
    };
    expect(await Promise.all(["basil", "", "admin"].map(statusAs))).toEqual([200, 200, 401]);
  });

  test("owners and permissions say who may submit, watch and cancel", async () => {
    const [owner, member, watcher] = await Promise.all([
      person(muster, "olga", { groups: ["leads"] }),
      person(muster, "max", { groups: ["team"] }),
      person(muster, "wes"),
    ]);
    const permissions = [
      { subjects: [{ kind: "Group", name: "team" }], verbs: ["submit"] },
      { subjects: [{ kind: "User", name: "wes" }], verbs: ["watch"] },
    ];
    await muster.queues.createQueue({
      queue: { name: "team", priorityFactor: 1, groupOwners: ["leads"], permissions },
    });
    const [ofOwner, ofMember] = [
      await submit(owner, { queue: "team" }),
      await submit(member, { queue: "team" }),
    ];
    const cancel = (who, jobId) => who.jobs.cancelJobs({ selector: { jobIds: [jobId] } });
    const seenBy = async (who) => (await who.jobs.listJobs({ allOwners: true })).jobs.map(({ id }) => id);

    expect(await seenBy(member)).toEqual([ofMember]);
    expect(await seenBy(watcher)).toEqual([ofMember, ofOwner]);
    for (const refused of [
      () => submit(watcher, { queue: "team" }),
      () => cancel(watcher, ofMember),
      () => cancel(member, ofOwner),
      () => member.jobs.getJob({ jobId: ofOwner }),
      () => member.jobs.readOutput({ jobId: ofOwner }),
    ]) {
      expect((await failureOf(refused())).code).toBe(Code.PermissionDenied);
    }
    const shared = { selector: { queue: "team", jobSet: "default" }, priority: 1 };
    expect((await member.jobs.reprioritizeJobs(shared)).jobIds).toEqual([ofMember]);

    const ended = failureOf(await opened(watcher.jobs.watchJobs({ selector: { jobIds: [ofMember] } })));
    await muster.queues.updateQueue({ queue: { name: "team", priorityFactor: 1, groupOwners: ["leads"] } });
    expect((await cancel(owner, ofMember)).jobIds).toEqual([ofMember]);
    expect((await ended).code).toBe(Code.PermissionDenied);
  });

  test("a job after a job set does not depend on jobs that its owner cannot see", async () => {
    const [first, second, third] = await Promise.all(
      ["fay", "sid", "tom"].map((name) => person(muster, name)),
    );
    const afterSweep = (owner = "") => ({
      spec: { ...NEVER_RUNS.spec, after: [{ on: { case: "jobSet", value: { name: "sweep", owner } } }] },
    });
    const cancel = (who, jobId) => who.jobs.cancelJobs({ selector: { jobIds: [jobId] } });
    await cancel(first, await submit(first, { jobSet: "sweep" }));
    const trial = await submit(second, { jobSet: "sweep" });
    const jobId = await submit(second, afterSweep());
    expect((await second.jobs.getJob({ jobId })).state).toBe(JobState.QUEUED);
    await cancel(second, trial);
    expect((await muster.untilState(jobId, JobState.CANCELLED)).failure.message).toContain(trial);

    expect((await failureOf(submit(second, afterSweep("fay")))).code).toBe(Code.PermissionDenied);
    await expect(submit(third, afterSweep())).rejects.toThrow('job set "sweep" has no job of "tom"');
  });

  test("an open watch ends when its token is revoked, changed or expires", async () => {
    const watchOf = async (who) => {
      const selector = { jobIds: [await submit(who)] };
      return { ended: failureOf(await opened(who.jobs.watchJobs({ selector }))) };
    };
    const [revoked, changed] = [await person(muster, "rita"), await person(muster, "cleo")];
    const watches = [await watchOf(revoked), await watchOf(changed)];
    await tokens().revokeTokens({ which: { case: "id", value: revoked.id } });
    expect((await failureOf(revoked.jobs.listJobs({}))).code).toBe(Code.Unauthenticated);
    await tokens().updateToken({ id: changed.id, groups: { names: ["new"] } });
    expect((await watches[0].ended).rawMessage).toContain("was revoked");
    expect((await watches[1].ended).code).toBe(Code.Unavailable);

    await tokens().updateToken({ id: changed.id, lifetime: { nanos: 1e6 } });
    expect((await failureOf(changed.jobs.listJobs({}))).rawMessage).toContain("expired at");
    await tokens().updateToken({ id: changed.id, lifetime: {} });
    await changed.jobs.listJobs({});
  });

  test("an agent's token acts for its own cluster alone", async () => {
    const { env } = await person(muster, "machines", { role: Role.AGENT, cluster: "east" });
    const stray = await muster.cli(["agent", "--dir", muster.agentDir("stray"), "--cluster", "west"], {
      env,
    });
    expect([stray.code, stray.stderr]).toEqual([1, expect.stringContaining("acts only for cluster")]);
  });

  test("events name their actors, tokens outlast kill -9, and no secret is kept or shown anywhere", async () => {
    const machine = await person(muster, "gpu-01", { role: Role.AGENT, cluster: "local" });
    const [user, gone] = [await person(muster, "uma"), await person(muster, "gone")];
    const agent = await muster.startAgent({ node: "gpu-01", env: machine.env });
    const jobId = await muster.ok(["run", "--detach", "--", "env"], { env: user.env });
    await muster.untilState(jobId, JobState.SUCCEEDED);
    const environment = await muster.output(jobId);
    expect(environment).toContain(`MUSTER_JOB_ID=${jobId}`);

    const tail = await collect(user.connection.client(LogService).tail({ jobs: { jobIds: [jobId] } }));
    const entries = tail.flatMap((page) => page.entries);
    const actors = Object.fromEntries(entries.map(({ kind, event }) => [kind, event.actor]));
    expect(actors).toMatchObject({
      jobSubmitted: "uma",
      runLeased: "muster",
      podExited: "agent:local/gpu-01",
    });
    expect(entries[0].event.tokenId).toBe(user.id);

    await tokens().revokeTokens({ which: { case: "user", value: "gone" } });
    const { server } = muster;
    await muster.restart("SIGKILL");
    expect((await failureOf(gone.jobs.listJobs({}))).code).toBe(Code.Unauthenticated);
    expect((await user.jobs.getJob({ jobId })).owner).toBe("uma");

    const stored = [...filesUnder(muster.serverDir), ...filesUnder(muster.agentDir("gpu-01"))]
      .filter((path) => !path.endsWith("admin-token"))
      .map((path) => [path, readFileSync(path, "latin1")]);
    expect(stored.filter(([, content]) => content.includes(jobId)).length).toBeGreaterThan(1);
    const shown = [server, muster.server, agent].map(({ pid, stdout, stderr }) => [pid, stdout + stderr]);
    const secrets = [muster.token, machine.secret, user.secret, gone.secret].map((secret) =>
      secret.slice(-24),
    );
    const leaks = [...stored, ...shown, ["the job's environment", environment]].filter(([, content]) =>
      secrets.some((secret) => content.includes(secret)),
    );
    expect(leaks.map(([where]) => where)).toEqual([]);
  });
});
