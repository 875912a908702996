import { statSync } from "node:fs";
import type { Submitter } from "../../../domain/capacity/filters.js";
import { quoted } from "../../../domain/refusal.js";
import type { Logger } from "../../support/logger.js";
import { messageOf } from "../executor.js";
import { type Account, ownAccount } from "./accounts.js";
import { NodeFault } from "./health.js";
import { ProgramFailed, runProgram } from "./programs.js";

const SUBMITTER = "submitter";
export const SELF = "self";
const GETENT_NOT_FOUND = 2;

export interface Accounts {
  /** As in the node's spec: if set, only admins' jobs and this user's are taken. */
  readonly soleUser?: string;
  /** The account in which a job runs. Throws the reason if it may not run here. */
  accountFor(job: Submitter): Promise<Account>;
}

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
    throw new NodeFault(`the account of ${quoted(user)} could not be looked up: ${messageOf(error)}`);
  });
  const [name, , uid, gid, , home, shell] = entry.toString().trimEnd().split(":");
  // getent and setpriv take a number for a uid, which would let the user "1001" be someone else.
  if (name !== user || /^\d+$/.test(user)) {
    throw new Error(
      `this node has no Unix account ${quoted(user)}; an agent with --run-as ${SELF} would run the job in its own`,
    );
  }
  if (!(Number(uid) > 0)) throw new Error(`${quoted(user)} is root on this node, and no job runs as root`);
  return { name, uid: Number(uid), gid: Number(gid), home: home || "/", shell: shell || "/bin/sh" };
}

/** `closedBits` are the permissions that others must lack on `dir`. */
async function checkCanSwitch(dir: string, closedBits = 0o077): Promise<void> {
  if (ownAccount().uid !== 0) throw new Error("--run-as needs an agent that runs as root");
  await runProgram(["setpriv", "--version"]).catch(() => {
    throw new Error("running a job in another account needs the program setpriv, from util-linux");
  });
  const { uid, mode } = statSync(dir);
  if (uid !== 0 || (mode & closedBits) !== 0) {
    throw new Error(
      `to run jobs in other accounts, ${dir} must belong to root and be closed to others (chmod 700)`,
    );
  }
}

function sharedAccount(logger: Logger): Accounts {
  const owners = new Set<string>();
  return {
    async accountFor({ owner }) {
      const account = ownAccount();
      if (!owners.has(owner) && owners.add(owner).size > 1) {
        logger.warn(
          { owners: [...owners] },
          `several users' jobs run as ${account.name}: each can read the others' files and this agent's token`,
        );
      }
      return account;
    },
  };
}

/** The server places no other job here, but may have done so before the agent's flags changed. */
function privateAccount(soleUser: string): Accounts {
  return {
    soleUser,
    async accountFor({ owner, byAdmin }) {
      if (byAdmin || owner === soleUser) return ownAccount();
      throw new Error(`this node takes no jobs of ${quoted(owner)}, unless its agent has --run-as ${SELF}`);
    },
  };
}

/** No user's job gets more rights than its owner has. Admins' jobs run in the agent's account. */
async function defaultAccounts(dir: string, logger: Logger): Promise<Accounts> {
  if (ownAccount().uid !== 0) return privateAccount(ownAccount().name);
  try {
    // What is secret in the directory is in folders that only root can enter.
    await checkCanSwitch(dir, 0o022);
  } catch (error) {
    logger.warn(`this node takes only admins' jobs: ${messageOf(error)}`);
    return privateAccount("");
  }
  return { accountFor: async ({ owner, byAdmin }) => (byAdmin ? ownAccount() : lookUp(owner)) };
}

/** `runAs` is the value of --run-as. */
export async function chooseAccounts(
  runAs: string | undefined,
  dir: string,
  logger: Logger,
): Promise<Accounts> {
  if (runAs === undefined) return defaultAccounts(dir, logger);
  if (runAs === SELF) return sharedAccount(logger);
  if (runAs === SUBMITTER) {
    await checkCanSwitch(dir);
    return { accountFor: ({ owner }) => lookUp(owner) };
  }
  const account = await lookUp(runAs);
  if (account.uid === ownAccount().uid) return sharedAccount(logger);
  await checkCanSwitch(dir);
  return { accountFor: async () => account };
}
