// Makes two real Unix accounts, so it needs root.
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { Code } from "@connectrpc/connect";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Cause, JobState } from "../../../gen/muster/v1/run_pb.js";
import { eventually, MUSTER, type Process, ROOT, useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

type Person = Awaited<ReturnType<typeof person>> & { home: string; uid: number };

const system = (program, ...args) =>
  execFileSync(program, args, { encoding: "utf8", env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" } }).trim();

describe.skipIf(process.platform !== "linux" || process.getuid?.() !== 0)(
  "an agent that runs as root",
  () => {
    const muster = useMuster();
    const [team, ...names] = ["team", "ada", "bob"].map((name) => `muster-${name}-${process.pid}`);
    const undo = [];
    let ada: Person;
    let bob: Person;
    let agent: Process;
    let agentToken: string;

    const startAgent = () => muster.startAgent({ runAs: "", env: { MUSTER_TOKEN: agentToken } });

    beforeAll(async () => {
      // The sandbox is opened, so that what keeps the users out is Muster's own doing.
      chmodSync(muster.dir, 0o755);
      mkdirSync(muster.path("agents"));
      system("groupadd", team);
      undo.unshift(["groupdel", team]);
      [ada, bob] = await Promise.all(
        names.map(async (name) => {
          const home = muster.path(name);
          system("useradd", "--no-log-init", "--create-home", "--home-dir", home, "--groups", team, name);
          undo.unshift(["userdel", "--force", name]);
          chmodSync(home, 0o700);
          return { ...(await person(muster, name)), home, uid: Number(system("id", "-u", name)) };
        }),
      );
      agentToken = await muster.ok(["token", "create", "nodes", "--role", "agent", "--cluster", "local"]);
      agent = await startAgent();
    });
    afterAll(() => {
      for (const command of undo) system(...command);
    });

    const run = (who, script, ...flags) =>
      muster.cli(["run", "--quiet", ...flags, "--", "sh", "-c", script], { env: who.env, cwd: who.home });
    const submit = async (who, pod) =>
      (await who.jobs.submitJobs({ jobs: [{ spec: { pods: [{ requests: { cpu: "100m" }, ...pod }] } }] }))
        .jobs[0].jobId;
    const sh = (script, more = {}) => ({
      containers: [{ name: "main", command: ["sh", "-c", script], ...more }],
    });

    test("each one's job writes to their own home, with their own groups", async () => {
      for (const who of [ada, bob]) {
        const { code, stdout, stderr } = await run(who, "echo $USER >~/mine; id -Gn; echo fine >/dev/stderr");
        expect({ code, stdout, stderr }).toEqual({
          code: 0,
          stdout: `${who.user} ${team}\n`,
          stderr: "fine\n",
        });
        expect([statSync(`${who.home}/mine`).uid, readFileSync(`${who.home}/mine`, "utf8")]).toEqual([
          who.uid,
          `${who.user}\n`,
        ]);
      }
    });

    test("a batch script and its steps run as their owner, who needs no token inside", async () => {
      // The checkout and Node may lie in root's home.
      const [home, bin] = [muster.path("installed"), muster.path("slurm-bin")];
      for (const part of ["package.json", "dist/cmd/bundles"])
        cpSync(join(ROOT, part), join(home, part), { recursive: true });
      cpSync(process.execPath, join(home, "node"));
      await muster.ok(["slurm", "install", bin]);
      for (const path of readdirSync(bin).map((name) => join(bin, name)))
        writeFileSync(
          path,
          readFileSync(path, "utf8")
            .replace(process.execPath, `${home}/node`)
            .replace(join(ROOT, "dist"), `${home}/dist`),
        );
      const env = { ...ada.env, PATH: `${bin}:/usr/bin:/bin` };
      const wrap = "srun -n2 id -un; squeue -h -j $SLURM_JOB_ID -o '%u %t'";
      const sbatch = muster.spawnProgram(`${bin}/sbatch`, ["-W", "-n2", "-o", "out", "--wrap", wrap], {
        env,
        cwd: ada.home,
      });
      const [{ code }, out] = [await sbatch.exited, `${ada.home}/out`];
      expect([code, readFileSync(out, "utf8"), statSync(out).uid]).toEqual([
        0,
        `${ada.user}\n${ada.user}\n${ada.user} R\n`,
        ada.uid,
      ]);
    });

    test("one cannot read the agent's directory, a token or the other's output, nor cancel the other's job", async () => {
      const id = await submit(ada, {
        ...sh("echo $$; exec sleep 600", { workingDir: ada.home }),
        outputPath: "out",
      });
      const pid = await eventually(async () => (await muster.output(id)).trim() || undefined);
      const { runs } = await muster.untilState(id, JobState.RUNNING);
      expect([runs[0].pods[0].start.user, statSync(`${ada.home}/out`).uid]).toEqual([ada.user, ada.uid]);
      const closed = [
        `${muster.agentDir()}/agent-id`,
        `${muster.agentDir()}/pods/${id}.${runs[0].id}.0/out.aaaaaaaa`,
        `${muster.serverDir}/admin-token`,
        `/proc/${agent.pid}/environ`,
        `/proc/${pid}/environ`,
        `${ada.home}/out`,
      ];
      expect(closed.filter((path) => !existsSync(path))).toEqual([]);
      const { stdout, stderr } = await run(bob, `export LC_ALL=C; cat ${closed.join(" ")}; kill ${pid}; env`);
      expect(stderr.match(/Permission denied/g)).toHaveLength(closed.length);
      expect(stderr).toContain("Operation not permitted");
      for (const token of [agentToken, muster.token, bob.secret]) expect(stdout).not.toContain(token);

      const refused = { code: expect.toBeOneOf([Code.PermissionDenied, Code.NotFound]) };
      await expect(bob.jobs.readOutput({ jobId: id })[Symbol.asyncIterator]().next()).rejects.toMatchObject(
        refused,
      );
      await expect(bob.jobs.cancelJobs({ selector: { jobIds: [id] } })).rejects.toMatchObject(refused);
      expect((await muster.jobs.getJob({ jobId: id })).state).toBe(JobState.RUNNING);
      await ada.jobs.cancelJobs({ selector: { jobIds: [id] } });
      expect((await muster.untilState(id, JobState.CANCELLED)).runs[0].pods[0].exit).toMatchObject({
        exitCode: 143,
        outputTail: pid,
      });
    });

    test("an env file and an output file are opened with the user's rights, and the secret stays out of the log", async () => {
      writeFileSync(`${ada.home}/keys.env`, "KEY=hunter2\n");
      expect((await run(ada, "printenv KEY | wc -c", "--env-file", "keys.env")).stdout).toBe("8\n");
      for (const flag of ["--env-file", "--output"]) {
        const { code, stderr } = await muster.cli(["run", flag, `${ada.home}/keys.env`, "--", "true"], {
          env: bob.env,
        });
        expect([code, stderr]).toEqual([
          1,
          expect.stringMatching(`cannot be (read|written) by ${bob.user}: Permission denied`),
        ]);
      }
      expect(() => system("grep", "-rq", "hunter2", muster.serverDir, muster.agentDir())).toThrow(
        expect.objectContaining({ status: 1 }),
      );
    });

    test("a job's variables reach no program before its account is entered", async () => {
      // The loader names each program that starts with this variable.
      const id = await submit(ada, {
        containers: [{ name: "main", command: ["true"], env: [{ name: "LD_DEBUG", value: "files" }] }],
      });
      await muster.untilState(id, JobState.SUCCEEDED);
      expect((await muster.output(id)).match(/(?<=transferring control: ).*/g)).toEqual(["true"]);
    });

    test("a job with no directory gets one of its own, and outlives its agent", async () => {
      const id = await submit(
        bob,
        sh(`touch made; pwd; until [ -e ${muster.path("go")} ]; do sleep 0.1; done; exit 5`),
      );
      const dir = await eventually(async () => (await muster.output(id)).trim() || undefined);
      expect([statSync(dir).mode & 0o777, statSync(`${dir}/made`).uid]).toEqual([0o700, bob.uid]);
      await agent.kill();
      muster.write("go", "");
      agent = await startAgent();
      expect((await muster.untilEnded(id)).exitCode).toBe(5);
      await eventually(() => !existsSync(dir));
    });

    test("root, a number and a user with no account are refused", async () => {
      for (const [user, reason] of [
        ["root", "no job runs as root"],
        [String(ada.uid), "no Unix account"],
        ["no-such-person", 'no Unix account "no-such-person"'],
      ]) {
        const { failure } = await muster.untilEnded(await submit(await person(muster, user), sh("true")));
        expect(failure).toMatchObject({
          cause: Cause.CANNOT_START,
          message: expect.stringContaining(reason),
        });
      }
    });

    test("an admin's job runs as the agent, but not a user's job that an admin retries", async () => {
      expect(await muster.ok(["run", "--quiet", "--", "id", "-un"])).toBe("root");
      const id = await submit(ada, sh(`id -un; cat ${muster.serverDir}/admin-token`));
      await muster.untilState(id, JobState.FAILED);
      await muster.ok(["retry", id]);
      expect((await muster.untilEnded(id)).runs.map(({ pods }) => pods[0].start.user)).toEqual([
        ada.user,
        ada.user,
      ]);
      expect(await muster.output(id)).not.toContain(muster.token);
    });

    test("an agent that is not root takes only its own user's jobs and admins', and explain says so", async () => {
      const become = [`--reuid=${ada.user}`, `--regid=${ada.user}`, "--clear-groups"];
      // The checkout and Node may lie in root's home.
      const reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"];
      const flags = ["--dir", `${ada.home}/agent`, "--node", "desk", "--token", agentToken];
      const desk = muster.spawnProgram("setpriv", [
        ...become,
        ...reading,
        process.execPath,
        MUSTER,
        "agent",
        ...flags,
      ]);
      const onDesk = { ...sh("true"), nodeSelector: { "kubernetes.io/hostname": "desk" } };
      const [refused, ...taken] = await Promise.all([bob, ada, muster].map((who) => submit(who, onDesk)));
      for (const id of taken) await muster.untilState(id, JobState.SUCCEEDED);
      expect(await muster.ok(["explain", refused])).toMatch(
        new RegExp(`only the jobs of admins and of "${ada.user}".*--run-as self`),
      );
      expect(readFileSync(`/proc/${desk.pid}/cmdline`, "utf8")).not.toContain(agentToken);
      await desk.stop();
    });

    test("a named user runs everyone's jobs, and so does the agent's own account if asked", async () => {
      await muster.startAgent({ node: "fixed", args: ["--run-as", bob.user] });
      const plain = await muster.startAgent({ node: "plain" });
      const on = (node) => ["--selector", `kubernetes.io/hostname=${node}`, "--workdir", "/"];
      expect((await run(ada, "id -un", ...on("fixed"))).stdout).toBe(`${bob.user}\n`);
      for (const who of [ada, bob]) await run(who, "true", ...on("plain"));
      await plain.printed("several users' jobs run as root");
      expect(agent.stderr).not.toContain("--run-as");
    });

    test.each([
      [["--run-as", "root"], "no job runs as root"],
      [["--run-as", "submitter", "--token", "t"], "set MUSTER_TOKEN"],
      [["--run-as", "submitter", "--dir", "agents"], "closed to others"],
    ])("an agent with %j does not start", async (flags, reason) => {
      const { code, stderr } = await muster.cli(["agent", "--dir", muster.agentDir("bad"), ...flags]);
      expect([code, stderr]).toEqual([1, expect.stringContaining(reason)]);
    });
  },
);
