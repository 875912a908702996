// A real terminal, a real editor and a real Jupyter server.
import { chmodSync, readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { eventually, freePort, MUSTER, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";
import { pythonWith } from "../support/python.js";
import { onTerminal } from "../support/terminal.js";
import { useUnixUser } from "../support/unix-users.js";

const account = useUnixUser("ada");
const muster = useMuster();
let [ada, bob, agent] = [];

beforeAll(async () => {
  chmodSync(muster.dir, 0o1777);
  [ada, bob] = [await person(muster, account.name), await person(muster, "bob")];
  const permissions = [{ subjects: [{ kind: "User", name: "bob" }], verbs: ["watch"] }];
  await muster.queues.createQueue({
    queue: { name: "lab", priorityFactor: 1, userOwners: [account.name], permissions },
  });
  agent = await muster.startAgent({ runAs: "" });
});

const SHELL = ["shell", "-q", "lab", "-e", "SHELL=/bin/bash", "-e", "PS1=ready$ "];
const PROMPT = /\$ (\r|$)/;

const typing = (args: string[], who = ada) =>
  onTerminal(muster, [process.execPath, MUSTER, ...args], who.env);

test("a shell has an editor, resizing, Ctrl-C and job control, and outlives the server, the agent and its client", async () => {
  const first = typing(SHELL);
  await first.shows(PROMPT);
  const [, job] = await first.type(
    'echo "is $(id -un) in $MUSTER_JOB_NUMBER, $(stty size)."\r',
    new RegExp(`is ${account.name} in (\\d+), 24 80\\.`),
  );
  first.pty.resize(132, 43);
  await first.type('until [ "$(stty size)" = "43 132" ]; do sleep 0.1; done; echo re$?sized\r', /re0sized/);
  await first.type("sh -c 'echo a$?sleep; exec sleep 600'\r", /a0sleep/);
  await first.type("\x1a", /Stopped/);
  await first.type("fg\r", /exec sleep 600/);
  await eventually(async () =>
    /^S\+?.*sleep/m.test(await muster.ok(["exec", job, "--", "ps", "-U", account.name, "-o", "stat=,comm="])),
  );
  await first.type("\x03", PROMPT);
  await first.type("echo code $?\r", /code 130/);

  await first.type("busybox vi notes.txt\r", /notes\.txt \d/);
  await first.type("ibefore the crash,", /crash,/);
  await muster.server.kill();
  first.pty.write(" during it,");
  await muster.start();
  await first.shows(/it,/);
  await agent.kill();
  agent = await muster.startAgent({ runAs: "" });
  await first.type(" and after", /after/);

  for (const args of [
    ["shell", job],
    ["exec", job, "--", "id"],
    ["logs", job],
  ]) {
    const refused = await muster.cli(args, { env: bob.env });
    expect(refused).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringMatching(/only (the|its) owner/),
    });
  }

  first.pty.kill("SIGKILL");
  const second = typing(["shell", job]);
  await second.shows(/after/);
  await second.type("\x1b", /- notes\.txt/);
  await second.type(":wq\r", PROMPT);
  expect(readFileSync(muster.path("notes.txt"), "utf8")).toBe("before the crash, during it, and after\n");

  const third = typing(["shell", job]);
  await second.shows(/attached from somewhere else/);
  await third.type("echo th$?rd\r", /th0rd/);
  await third.type("~.", /Detached/);
  expect(await Promise.all([second.exited, third.exited])).toEqual([1, 0]);

  const last = typing(["shell", job]);
  await last.shows(/th0rd/);
  last.pty.write("exit 42\r");
  expect(await last.exited).toBe(42);
  expect((await muster.jobs.getJob({ jobId: job })).runs[0].pods[0].exit.outputTail).toBe("");
});

test("a terminal that nobody returns to ends after its time, and one that is over at once shows its output", async () => {
  const left = await muster.ok(["run", "-q", "lab", "-d", "--pty", "--linger", "1s", "--", "cat"], {
    env: ada.env,
  });
  expect((await muster.untilEnded(left)).failure.message).toContain("nobody was attached to it for 1 s");
  const brief = typing(["run", "-q", "lab", "--pty", "--", "sh", "-c", "tty; exit 3"]);
  await brief.shows(/\/dev\/pts\/\d+/);
  expect(await brief.exited).toBe(3);
});

test("run --stdin passes all of its input, and Ctrl-C before its end never looks like its end", async () => {
  const input = "0123456789\n".repeat(300_000);
  expect(await muster.ok(["run", "-q", "lab", "--stdin", "--", "wc", "-c"], { env: ada.env, input })).toBe(
    `${input.length}`,
  );
  const cut = muster.spawn(["run", "-q", "lab", "--stdin", "--", "sh", "-c", "echo id $MUSTER_JOB_ID; cat"], {
    env: ada.env,
    keepInput: true,
  });
  await cut.printed(/id \w+\n/);
  expect((await cut.stop("SIGINT")).code).toBe(130);
  await muster.untilState(/id (\w+)/.exec(cut.stdout)[1], JobState.CANCELLED);
});

test("a shell inside a batch job has a terminal of its own, and no other process inherits one", async () => {
  const job = await muster.ok(["run", "-q", "lab", "-d", "-e", "PS1=ready$ ", "--", "sleep", "600"], {
    env: ada.env,
  });
  await muster.untilState(job, JobState.RUNNING);
  // An agent that the test restarted has inherited the test's own terminals.
  const terminals = async () =>
    (await muster.ok(["exec", job, "--", "ls", "-l", "/proc/self/fd"])).match(/ptmx|pts/g);
  const before = await terminals();
  const inside = typing(["shell", job]);
  await inside.shows(PROMPT);
  await inside.type("sh -c 'echo a$?sleep; exec sleep 600'\r", /a0sleep/);
  expect(await terminals()).toEqual(before);
  await inside.type("\x03", PROMPT);
  inside.pty.write("exit\r");
  expect(await inside.exited).toBe(130);
  expect((await muster.jobs.getJob({ jobId: job })).state).toBe(JobState.RUNNING);
});

// The job is an admin's, since the Python environment is closed to other accounts.
test("Jupyter answers through forward, for the job's owner and not for a watcher", async () => {
  const [python, port] = [await pythonWith({ packages: ["jupyter-server==2.21.3"] }), await freePort()];
  const jupyter = [
    python,
    "-m",
    "jupyter_server",
    "--allow-root",
    `--port=${port}`,
    "--IdentityProvider.token=open",
    "--ServerApp.port_retries=0",
  ];
  muster.write("notebooks/result.txt", "0.93");
  const flags = ["-q", "lab", "-d", "--workdir", "notebooks", "-e", `HOME=${muster.dir}`];
  const job = await muster.ok(["run", ...flags, "--", ...jupyter]);
  const forward = muster.spawn(["forward", job, `0:${port}`]);
  await forward.printed("Forwarding");
  const get = (path: string) =>
    fetch(`http://${forward.stdout.trim()}/api/${path}?token=open`).then((reply) => reply.json());
  await eventually(async () => (await muster.output(job)).includes("is running at"));
  expect(await eventually(() => get("contents/result.txt"))).toMatchObject({ content: "0.93" });
  await muster.restart("SIGKILL");
  expect(await eventually(() => get("status"))).toMatchObject({ kernels: 0 });
  expect(await muster.cli(["forward", job, `0:${port}`], { env: bob.env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("only the owner"),
  });
});
