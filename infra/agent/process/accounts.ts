import { userInfo } from "node:os";

export interface Account {
  readonly name: string;
  readonly uid: number;
  readonly gid: number;
  readonly home: string;
  readonly shell: string;
}

let own: Account | undefined;

export function ownAccount(): Account {
  own ??= lookUpOwnAccount();
  return own;
}

function lookUpOwnAccount(): Account {
  const home = process.env.HOME;
  try {
    const { username, uid, gid, homedir, shell } = userInfo();
    return { name: username, uid, gid, home: home || homedir, shell: shell || "/bin/sh" };
  } catch {
    // Containers often run under a uid that has no entry in /etc/passwd.
    const uid = process.getuid?.() ?? -1;
    return { name: String(uid), uid, gid: process.getgid?.() ?? -1, home: home || "/", shell: "/bin/sh" };
  }
}
