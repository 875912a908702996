// Which of the node's directories a container gets. An engine mounts as root, which no closed folder stops and any
// link misleads. So it is given only paths that no job can change, and that the job's account can reach anyway.
import { chmodSync, lstatSync, mkdtempSync, renameSync } from "node:fs";
import { lstat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { quoted } from "../../../domain/refusal.js";
import type { Account } from "../process/accounts.js";
import { runProgram } from "../process/programs.js";
import { become } from "../process/run-as.js";
import type { Scratch } from "../process/user-files.js";

/** An image needs its own of these. */
const SYSTEM = /^\/(tmp|opt|var)?$|^\/(bin|boot|dev|etc|lib\w*|proc|run|sbin|sys|usr)(\/|$)/;
const WRITABLE_BY_OTHERS = 0o022;
const STICKY = 0o1000;

export function isWithin(dir: string, path: string): boolean {
  return `${path}/`.startsWith(`${dir}/`);
}

/** Runtimes split a mount at these. */
export function checkMountable(path: string): string {
  if (/[:,"\n]/.test(path))
    throw new Error(`${quoted(path)} cannot be mounted, since it has a colon, comma, quote or line break`);
  return path;
}

/** Moves a scratch directory into a folder of root's, where its owner cannot put a link in its place. */
export function fenced(scratch: Scratch): Scratch {
  const fence = mkdtempSync(join(dirname(scratch.path), "muster-job-"));
  const path = join(fence, "work");
  renameSync(scratch.path, path);
  if (!lstatSync(path).isDirectory()) throw new Error("its working directory was replaced");
  chmodSync(fence, 0o711);
  return { ...scratch, path, fence };
}

/** The longest beginning of a real path in which only root can rename anything. */
export async function fixedPartOf(path: string): Promise<string> {
  let [fixed, parent] = ["/", await lstat("/")];
  for (const name of path.split("/").slice(1)) {
    const entry = await lstat(join(fixed, name)).catch(() => undefined);
    const isGuarded = !(parent.mode & WRITABLE_BY_OTHERS) || (parent.mode & STICKY && entry?.uid === 0);
    if (parent.uid !== 0 || !isGuarded || !entry?.isDirectory()) break;
    [fixed, parent] = [join(fixed, name), entry];
  }
  return fixed;
}

export interface Workplace {
  readonly dir: string;
  readonly mount: string;
}

/** Undefined if `dir` is to be the image's. `byRoot` says that the runtime has more rights than the account. */
export async function workplaceOf(
  dir: string,
  account: Account,
  byRoot: boolean,
): Promise<Workplace | undefined> {
  if (SYSTEM.test(dir) || dir.includes("\0")) return undefined;
  const script = 'cd -P "$1" && cd "$(pwd -P)" && pwd -P || :';
  const real = (await runProgram([...become(account), "sh", "-c", script, "sh", dir]))
    .toString()
    .slice(0, -1);
  if (real === "" || SYSTEM.test(real)) return undefined;
  const mount = byRoot ? await fixedPartOf(real) : real;
  if (mount === "/") throw new Error(`the working directory ${quoted(dir)} cannot be mounted safely`);
  return { dir: real, mount };
}
