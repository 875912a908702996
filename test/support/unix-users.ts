import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { afterAll, beforeAll } from "vitest";
import { MUSTER, type Muster } from "./muster.js";

export const canMakeUsers = process.platform === "linux" && process.getuid?.() === 0;

const system = (program, ...args) =>
  execFileSync(program, args, { encoding: "utf8", env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" } }).trim();

/** A real Unix account, for the tests of this file or block. */
export function useUnixUser(nickname: string) {
  const user = { name: `muster-${nickname}-${randomBytes(4).toString("hex")}`, uid: -1 };
  beforeAll(() => {
    system("useradd", "--no-log-init", "--no-create-home", "--home-dir", "/tmp", user.name);
    user.uid = Number(system("id", "-u", user.name));
  });
  afterAll(() => void system("userdel", "--force", user.name));
  return user;
}

/** Runs `muster relay` in an account, and gives its address. The account may read the checkout, wherever that is. */
export function relayAs(
  muster: Muster,
  { uid },
  env: NodeJS.ProcessEnv,
  ...flags: string[]
): Promise<string> {
  const become = [`--reuid=${uid}`, "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"];
  const command = [process.execPath, MUSTER, "relay", "--address", muster.address, ...flags];
  const relay = muster.spawnProgram("setpriv", [...become, ...command], { env });
  return relay.until(() => /^(\S+)\n/.exec(relay.stdout)?.[1]);
}
