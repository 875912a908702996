// A lab's week in minutes, on default settings. The days share one lab, and each leaves it idle.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { GUIDE, gate, useLab } from "../../lab/lab.js";
import { sweepBesideOneJob } from "../../lab/sweep.js";
import { uuidOf } from "../../support/gpus.js";
import { eventually, ROOT } from "../../support/muster.js";
import { onTerminal } from "../../support/terminal.js";

const lab = useLab();
const guide = readFileSync(GUIDE, "utf8");
const causesOf = ({ runs }) =>
  runs.map(({ failure }) => failure?.cause.replace("CAUSE_", "") ?? "none").join(" ");
const nodeOf = ({ runs }, rank = 0) => lab.node(runs.at(-1).pods[rank].node.name);

/** Runs one of the commands in the guide's tables. */
function chore(command: string) {
  expect(guide).toContain(`\`${command}\``);
  return lab.admin(command);
}

test("Monday: one person's job does not wait behind another's sweep", () => sweepBesideOneJob(lab, 30));

test("Tuesday: a shell on a GPU outlives restarts of the server and its agent, and is its owner's alone", async () => {
  const shell = onTerminal(lab, lab.head.command("sam", "muster shell --queue vision --gpus 1 --time 1h"));
  const [, node] = await shell.shows(/sam@(gpu-0\d)\S*\$ /);
  await shell.type('kept=$((6 * 7)); echo "$MUSTER_JOB_NUMBER $(id -un) $PWD $CUDA_VISIBLE_DEVICES"\r', /\n/);
  const [, id] = await shell.shows(/(\d+) sam \/home\/sam \d\r/);
  expect(await lab.as("ada", `! muster exec ${id} -- id 2>&1`)).toMatch(/owner/);
  expect(await lab.as("sam", `muster exec ${id} -- hostname`)).toBe(node);

  await lab.admin(`systemctl restart muster-server; ssh ${node} systemctl restart muster-agent`);
  await shell.type('echo "kept $kept"\r', /kept 42/);
  shell.pty.write("exit 7\r");
  expect(await shell.exited).toBe(7);
});

test("Wednesday: a synced gang loses no step to its time limit and a reboot", async () => {
  const terms = "--gang 2 --gpus 2 --time 1h --warn USR1@3585s --resume 20 --queue vision";
  const id = await lab.head.run(
    "ada",
    `mkdir project; cd project; cat >train.mjs; echo 3 >rate
    muster run --detach --sync ${terms} -- node train.mjs; echo 1000 >rate`,
    readFileSync(join(ROOT, "test/lab/trainer.mjs"), "utf8"),
  );
  const after = await lab.as("ada", `muster run --detach --after ${id} -- cat checkpoint.json`);
  const trainingAfter = (causes: RegExp) =>
    eventually(async () => {
      const job = await lab.job("ada", id);
      expect(causesOf(job)).toMatch(causes);
      expect(await lab.as("ada", `muster logs ${id} --attempt ${job.runs.length} --tail 1`)).toMatch(/step/);
      return job;
    });
  await trainingAfter(/DEADLINE none$/);
  await lab.as("ada", `muster extend ${id} --time +1h`);
  const rebooted = nodeOf(await trainingAfter(/DEADLINE none$/), 1);
  await rebooted.shutDown();
  await trainingAfter(/EVICTED none$/);
  await lab.boot(rebooted);
  expect(await lab.as("ada", `muster explain ${after}`)).toContain(`job ${id} must succeed first`);
  await lab.as("ada", `touch enough; muster wait ${id} ${after}`);

  const job = await lab.job("ada", id);
  expect(causesOf(job)).toMatch(/^(DEADLINE )+EVICTED none$/);
  expect(await lab.as("ada", `muster jobs ${id}`)).toMatch(/time limit.*shutting down/s);
  await lab.until("root", "muster node list", /( ready .*){3}/s);
  const { step, total } = JSON.parse(await lab.as("ada", `muster logs ${after}`));
  const totalAt = (step) => 3 * step * (step + 1) + step;
  expect(total).toBe(totalAt(step));
  for (const pod of [0, 1]) {
    const logs = `for run in {1..${job.runs.length}}; do muster logs ${id} --attempt $run --pod ${pod}; done`;
    expect((await lab.as("ada", logs)).split("\n")).toEqual(
      Array.from({ length: step }, (_, at) => `step ${at + 1} total ${totalAt(at + 1)}`),
    );
  }
});

test("Thursday: a GPU goes bad under a job, which moves, and one that needs that GPU is told why it waits", async () => {
  const script = `[ $MUSTER_ATTEMPT = 2 ] || { ${gate("ecc")}; echo "CUDA error" >&2; exit 1; }`;
  const id = await lab.as("bo", `muster run --detach --queue speech --gpus 1 -- sh -c '${script}'`);
  await lab.until("bo", `muster jobs ${id}`, /running/);
  const job = await lab.job("bo", id);
  const [{ name }, [device]] = [nodeOf(job), job.runs[0].pods[0].devices];
  lab.setCards(
    name,
    [0, 1].map((index) => ({ ecc: Number(uuidOf(index) === device) })),
  );
  await lab.as("bo", `touch ecc; muster wait ${id}`);
  expect(await lab.as("bo", `muster explain ${id}`)).toContain(
    `(${device}) is faulty: uncorrected ECC errors`,
  );
  expect(await lab.admin(`muster node show ${name}`)).toMatch(/faulty/);

  const whole = await lab.as("sam", "muster run --detach --gang 3 --gpus 2 -- true");
  expect(await lab.as("sam", `muster explain ${whole}`)).toMatch(/out of service/);
  lab.setCards(name);
  await lab.as("sam", `muster wait ${whole}`);
});

test("Friday: a node loses power, and its job says so and runs again only once the node is back", async () => {
  const script = `echo "run $MUSTER_ATTEMPT"; [ $MUSTER_ATTEMPT = 2 ] || sleep 1h`;
  const attached = lab.head.start("sam", `muster run --gpus 1 -- sh -c '${script}'`);
  await attached.printed("run 1\n");
  const id = await lab.as("sam", "muster jobs --state active --ids");
  const node = nodeOf(await lab.job("sam", id));
  await node.cutPower();
  await lab.until("sam", `muster explain ${id}`, /out of contact/);
  await lab.boot(node);
  expect(await attached.exited).toMatchObject({ code: 0, stdout: "run 1\nrun 2\n" });
  expect(causesOf(await lab.job("sam", id))).toBe("LOST none");
});

test("Saturday: each mistake in the guide's table gives its message", async () => {
  const messages = [...guide.split("## If it does not work")[1].matchAll(/^\| `(.*?)` /gm)];
  const agent = "set -a; . /etc/muster/agent.env; muster agent --dir /tmp/second --node second";
  const mistakes = [
    ["root", "HOME=/tmp muster login head.lab:50051"],
    ["bo", `muster login head.lab:50051 --tls-pin sha256:${"0".repeat(64)}`],
    ["bo", "muster login http://head.lab:50051"],
    ["root", `ssh gpu-01 '${agent}'`],
    ["bo", "muster run --queue vision -- true"],
  ];
  expect(await Promise.all(mistakes.map(([user, command]) => lab.as(user, `! ${command} 2>&1`)))).toEqual(
    messages.map(([, message]) => expect.stringContaining(message)),
  );
});

test("Sunday: the admin's chores, and the week's log verifies from its backup", async () => {
  await chore("muster node drain gpu-03");
  await chore("muster node undrain gpu-03");
  await chore("muster node drain gpu-03 --gpu 1");
  await lab.node("gpu-03").cutPower();
  await eventually(() => chore("muster node remove gpu-03"));
  await chore("muster token revoke --user gpu-03");
  expect(await lab.admin("muster node list")).toMatch(/^gpu-03 +lab +left /m);

  const id = await lab.as("bo", "muster run --detach --name left-behind -- sleep 1h");
  await lab.until("root", "muster top", /left-behind/);
  await chore("muster token revoke --user bo");
  expect(await chore("muster cancel --owner bo")).toBe(id);
  expect(await lab.as("bo", "! muster jobs 2>&1")).toMatch(/revoked/);
  expect(await chore("muster audit --actor bo")).toContain(`job ${id} submitted`);
  expect(await chore("muster usage")).toMatch(/^(?=.*ada)(?=.*bo)(?=.*sam)/s);
  await chore("muster backup /var/backups/muster-$(date +%F)");
  await lab.admin("muster audit verify --dir /var/backups/muster-*");
  await lab.until("root", "muster jobs --all --state active --ids", /^$/);
});
