// Boots a Linux kernel as a process (Debian's user-mode-linux), so that no cgroup of this machine is touched.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import { ROOT, Sandbox } from "../support/sandbox.js";

const KERNEL = "linux.uml";

test.skipIf(spawnSync(KERNEL, ["--version"]).status !== 0)(
  "a real kernel holds each pod to its request",
  async () => {
    const sandbox = new Sandbox();
    onTestFinished(() => sandbox.close());
    const init = `#!/bin/sh
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t cgroup2 none /sys/fs/cgroup && mount -t tmpfs none /mnt && mkdir /mnt/agent
cd /sys/fs/cgroup && echo +memory +cpu >cgroup.subtree_control && mkdir -p unit/muster-agent
(echo 0 >unit/muster-agent/cgroup.procs; exec '${process.execPath}' '${join(ROOT, "test/support/cgroup-guest.mjs")}')
echo o >/proc/sysrq-trigger; sleep 60`;
    const machine = ["mem=1G", `uml_dir=${sandbox.dir}`, "con=null", "con0=null,fd:1", "quiet"];
    const root = ["rootfstype=hostfs", "rootflags=/", "ro", `init=${sandbox.write("init", init, 0o755)}`];
    // The kernel signals its whole process group when it halts.
    const { stdout } = await sandbox.spawnProgram("setsid", ["--wait", KERNEL, ...machine, ...root], {
      env: { TMPDIR: sandbox.dir },
    }).exited;
    const seen = JSON.parse(/^SEEN (.*)$/m.exec(stdout)?.[1] ?? expect.fail(stdout));

    const killed = {
      cause: Cause.OUT_OF_MEMORY,
      exitCode: 137,
      message: "ran out of memory: it asked for 32Mi, and its peak was 32Mi",
    };
    expect(seen).toMatchObject({
      enforcement: "cgroup",
      hog: killed,
      hogWithNoAgent: killed,
      hogToldAgain: killed,
      neighbour: { cause: Cause.UNSPECIFIED, exitCode: 0 },
      neighbourSaw: "/unit/pod-neighbour.1.0 33554432 250",
      daemonLives: false,
      cgroups: ["unit", "unit/muster-agent"],
    });
  },
);
