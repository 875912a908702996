// A lab that 0.1.0's guide set up is upgraded, with jobs running, by the commands of today's guide and changelog.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { commandsIn, GUIDE, gate, useLab } from "../../lab/lab.js";
import { sweepBesideOneJob } from "../../lab/sweep.js";
import { ROOT } from "../../support/muster.js";
import { muster010 } from "../../support/release.js";

const [server, nodes] = commandsIn(GUIDE, /^Upgrading$/);
const [pinning, units] = commandsIn(join(ROOT, "CHANGELOG.md"), /^Upgrading from 0\.1\.0$/);
const [slurm] = commandsIn(GUIDE, /Slurm/);
const release = async () => join(await muster010(), "../../..");

/** What that guide leaves to its reader: to install on each machine, and to let the server start. */
const spelledOut = (block: string) =>
  block
    .replace(
      /^npm install -g (\S+).*/m,
      (line, file) =>
        `${line}\nfor node in gpu-0{1..3}; do scp ${file} $node:${file}; ssh $node '${line}'; done`,
    )
    .replace(/^systemctl enable.*/m, "$&\nuntil ls /var/lib/muster/running/*/*.json; do sleep 1; done");

const inPlainText = (block: string) =>
  spelledOut(block).replace(/ --tls-\w+ [\w/.]+|^MUSTER_TLS_CA.*\n|https:\/\//gm, "");

describe.each([
  ["its own certificate", spelledOut, false],
  ["plain text", inPlainText, true],
])("a lab of 0.1.0 with %s", (_, edit, isPlain) => {
  const lab = useLab(release, edit);

  test("is upgraded under running jobs, and loses no result and no line", async () => {
    const count = `i=0; until [ -e enough ]; do echo $((i += 1)); sleep 0.1; done; echo $i >counted-$RANK`;
    const gang = await lab.as("ada", `muster run -d -q vision --gang 2 --gpus 2 -- sh -c '${count}'`);
    const after = await lab.as("ada", `muster run -d --after ${gang} -- id -un`);
    const failing = await lab.as(
      "bo",
      `muster run -d --gpus 1 -- sh -c '${gate("go")}; echo diverged; exit 3'`,
    );
    const script = `echo $CUDA_VISIBLE_DEVICES >gpu; echo before; ${gate("go")}; echo after`;
    const attached = lab.head.start("sam", `muster run --gpus 1 -- sh -c '${script}'`);
    await attached.printed("before");
    const waiting = await lab.as("bo", "muster run -d --gpus 2 --env WORD=kept -- printenv WORD");
    await lab.until("root", "muster jobs --all --state running --ids | wc -l", /^3$/);

    lab.checkOut(ROOT);
    await lab.admin(server);
    await lab.as("bo", "touch go");
    if (isPlain) {
      await lab.admin(pinning);
      expect(await lab.as("ada", "! muster jobs 2>&1")).toContain("this server needs TLS");
      const pin = await lab.admin("cat /var/lib/muster/server/authority.pin");
      for (const user of ["ada", "bo", "sam"])
        await lab.as(user, `muster login head.lab:50051 --tls-pin ${pin}`);
    }
    await lab.admin(nodes);
    await lab.until("root", "muster node list", /( ready .*){3}/s);

    expect(await lab.as("bo", `! muster wait ${failing}; muster logs ${failing}`)).toMatch(
      /code 3.*diverged/s,
    );
    expect(await lab.as("bo", `muster explain ${waiting}`)).toMatch(/no node has room/);
    // The log does not say which GPU a job of 0.1.0 has, and no new job may be given it.
    const given = await lab.as("bo", "muster run --gpus 1 -- printenv CUDA_VISIBLE_DEVICES");
    expect([given, await lab.as("sam", "cat gpu")].sort()).toEqual(["0", "1"]);
    const sams = await lab.as("sam", "muster jobs --state running --ids --owner sam");
    await lab.as("sam", "touch go");
    if (!isPlain) expect(await attached.exited).toMatchObject({ code: 0, stdout: "before\nafter\n" });
    expect(await lab.as("sam", `muster logs -f ${sams}`)).toBe("before\nafter");
    expect(await lab.as("bo", `muster logs -f ${waiting}`)).toBe("kept");

    const newUnits = lab.admin(units);
    await lab.until("root", "muster node list", /draining/);
    await lab.as("ada", `touch enough; muster wait ${gang} ${after}`);
    await newUnits;
    await lab.until("root", "muster node list", /( ready .*){3}/s);
    for (const rank of [0, 1])
      expect(await lab.as("ada", `muster logs ${gang} --pod ${rank}`)).toBe(
        await lab.as("ada", `seq $(cat counted-${rank})`),
      );
    expect(await lab.as("ada", `muster logs ${after}`)).toBe("ada");
    expect(await lab.as("ada", "muster logs 1")).toBe("NVIDIA-SMI");
    const { jobs } = JSON.parse(await lab.admin("muster jobs --all --json"));
    expect(jobs.map(({ runs }) => runs.length)).toEqual(jobs.map(() => 1));
  });

  test("then takes batch scripts", async () => {
    await lab.admin(slurm);
    await sweepBesideOneJob(lab, 8);
  });
});
