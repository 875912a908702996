import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { afterAll, beforeAll } from "vitest";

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
