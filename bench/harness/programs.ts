import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "../../test/support/sandbox.js";

export const execute = promisify(execFile);

/** The path of a program that Debian's packages provide. */
export function debianProgram(name: string, packages: string): string {
  const dirs = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  const path = dirs.map((dir) => join(dir, name)).find(existsSync);
  if (!path) throw new Error(`${name} is missing: apt-get install --no-install-recommends ${packages}`);
  return path;
}

/** The path of a program from conda-forge's package of the same name, which is installed on first use. */
export async function condaProgram(name: string): Promise<string> {
  const prefix = join(ROOT, ".cache", "bench", name);
  const path = join(prefix, "bin", name);
  if (existsSync(path)) return path;
  await execute("micromamba", [
    "create",
    "-qy",
    "-p",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    name,
  ]);
  return path;
}
