import { statSync } from "node:fs";
import { quoted } from "../../../domain/refusal.js";
import type { Logger } from "../../support/logger.js";
import { messageOf } from "../executor.js";
import { type Account, ownAccount } from "./accounts.js";
import { ProgramFailed, runProgram } from "./programs.js";

export const SUBMITTER = "submitter";
const GETENT_NOT_FOUND = 2;

/** The account in which an owner's jobs run. Throws the reason if they may not run here. */
export type AccountFor = (owner: string) => Promise<Account>;

/** The words to put before a command, so that it runs in the account and its groups. */
export function become({ uid, gid, name }: Account): string[] {
  if (uid === ownAccount().uid) return [];
  // By name, since several accounts can share a number and differ in their groups.
  return ["setpriv", `--reuid=${name}`, `--regid=${gid}`, "--init-groups", "--inh-caps=-all", "--"];
}

/** Asks the system's name service, so that LDAP and the like count. */
async function lookUp(user: string): Promise<Account> {
  const entry = await runProgram(["getent", "passwd", "--", user]).catch((error: unknown) => {
    if (error instanceof ProgramFailed && error.code === GETENT_NOT_FOUND) return "";
    throw new Error(`the account of ${quoted(user)} could not be looked up: ${messageOf(error)}`);
  });
  const [name, , uid, gid, , home, shell] = entry.toString().trimEnd().split(":");
  // getent and setpriv take a number for a uid, which would let the user "1001" be someone else.
  if (name !== user || /^\d+$/.test(user)) throw new Error(`this node has no Unix account ${quoted(user)}`);
  if (!(Number(uid) > 0)) throw new Error(`${quoted(user)} is root on this node, and no job runs as root`);
  return { name, uid: Number(uid), gid: Number(gid), home: home || "/", shell: shell || "/bin/sh" };
}

async function checkCanSwitch(dir: string): Promise<void> {
  if (ownAccount().uid !== 0) throw new Error("--run-as needs an agent that runs as root");
  await runProgram(["setpriv", "--version"]).catch(() => {
    throw new Error("--run-as needs the program setpriv, from util-linux");
  });
  const { uid, mode } = statSync(dir);
  if (uid !== 0 || (mode & 0o077) !== 0) {
    throw new Error(`with --run-as, ${dir} must belong to root and be closed to others (chmod 700)`);
  }
}

function sharedAccount(logger: Logger): AccountFor {
  const owners = new Set<string>();
  return async (owner) => {
    const account = ownAccount();
    if (!owners.has(owner) && owners.add(owner).size > 1) {
      logger.warn(
        { owners: [...owners] },
        `several users' jobs run as ${account.name}: each can read the others' files and this agent's token. Use --run-as ${SUBMITTER}`,
      );
    }
    return account;
  };
}

/** `runAs` is "submitter", a user's name, or nothing for the agent's own account. */
export async function chooseAccounts(
  runAs: string | undefined,
  dir: string,
  logger: Logger,
): Promise<AccountFor> {
  if (runAs === undefined) return sharedAccount(logger);
  if (runAs === SUBMITTER) {
    await checkCanSwitch(dir);
    return lookUp;
  }
  const account = await lookUp(runAs);
  if (account.uid === ownAccount().uid) return sharedAccount(logger);
  await checkCanSwitch(dir);
  return async () => account;
}
