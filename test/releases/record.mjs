// node test/releases/record.mjs [FOLDER], as root, after a build.
import { spawnSync } from "node:child_process";
import { register } from "node:module";
import { hostname } from "node:os";

// A recording is published, and is opened on other machines. So it is made on one with no name, address or id.
const NAME = "recorded";
const ANONYMOUS = `hostname ${NAME}; ip link set lo up; [ ! -e /etc/machine-id ] || mount --bind /dev/null /etc/machine-id`;

if (hostname() === NAME) {
  register("../../bench/harness/typescript.mjs", import.meta.url);
  await import("./record.ts");
} else {
  const apart = ["--uts", "--net", "--pid", "--mount-proc", "--kill-child"];
  const command = ["sh", "-ec", `${ANONYMOUS}; "$@"`, "record", ...process.argv];
  const env = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", HOME: "/" };
  process.exitCode = spawnSync("unshare", [...apart, ...command], { env, stdio: "inherit" }).status ?? 1;
}
