// What "run --sync" sends: a directory, less what git ignores.

import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { MAX_BUNDLE_BYTES, MAX_BUNDLE_ENTRIES, packBundle } from "../../infra/formats/bundle.js";
import { bytesText } from "../../infra/support/words.js";

const LARGEST_NAMED = 5;
const LIST_IGNORED = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];

interface Entry {
  readonly path: string;
  readonly size: number;
}

function git(cwd: string, ...args: string[]): { ok: boolean; stdout: string; stderr: string } {
  const { status, stdout, stderr, error } = spawnSync("git", args, {
    cwd,
    encoding: "utf8",
    maxBuffer: 2 ** 28,
  });
  if (error) throw new Error(`--sync needs git, to know what to leave out (${error.message})`);
  return { ok: status === 0, stdout, stderr };
}

/** Outside a repository, or in a directory that one ignores whole, the directory's own .gitignore files count. */
function ignoredIn(dir: string): string[] {
  const isOwn =
    git(dir, "rev-parse", "--show-toplevel").ok &&
    (existsSync(join(dir, ".git")) || !git(dir, "check-ignore", "-q", dir).ok);
  const scratch = isOwn ? undefined : mkdtempSync(join(tmpdir(), "muster-sync-"));
  try {
    if (scratch) git(scratch, "init", "--quiet", "--bare");
    const { ok, stdout, stderr } = git(
      dir,
      ...(scratch ? ["--git-dir", scratch, "--work-tree", "."] : []),
      ...LIST_IGNORED,
    );
    if (!ok) throw new Error(`--sync: git cannot list ${dir}: ${stderr.trim()}`);
    return stdout.split("\0").map((path) => path.replace(/\/$/, ""));
  } finally {
    if (scratch) rmSync(scratch, { recursive: true, force: true });
  }
}

function* entriesUnder(root: string, base: string, ignored: Set<string>): Generator<Entry> {
  const names = readdirSync(join(root, base)).sort();
  // A submodule has rules of its own.
  if (base === "" || names.includes(".git"))
    for (const path of ignoredIn(join(root, base))) if (path && path !== ".") ignored.add(join(base, path));
  for (const name of names) {
    const path = join(base, name);
    if (name === ".git" || ignored.has(path)) continue;
    const stat = lstatSync(join(root, path));
    if (stat.isFile() || stat.isDirectory() || stat.isSymbolicLink())
      yield { path, size: stat.isFile() ? stat.size : 0 };
    if (stat.isDirectory()) yield* entriesUnder(root, path, ignored);
  }
}

export function bundleOf(dir: string): Promise<Buffer> {
  const advice = "Add what the job does not need to .gitignore";
  const entries: Entry[] = [];
  for (const entry of entriesUnder(dir, "", new Set())) {
    if (entries.push(entry) > MAX_BUNDLE_ENTRIES)
      throw new Error(
        `--sync: ${dir} has more than ${MAX_BUNDLE_ENTRIES} files, which is the limit; the count passed it at ${entry.path}. ${advice}`,
      );
  }
  const total = entries.reduce((sum, { size }) => sum + size, 0);
  if (total > MAX_BUNDLE_BYTES) {
    const largest = entries.toSorted((a, b) => b.size - a.size).slice(0, LARGEST_NAMED);
    const named = largest.map(({ path, size }) => `${path} (${bytesText(size)}B)`).join(", ");
    throw new Error(
      `--sync: ${dir} has ${bytesText(total)}B, and the limit is ${bytesText(MAX_BUNDLE_BYTES)}B. The largest files are ${named}. ${advice}`,
    );
  }
  return packBundle(
    dir,
    entries.map(({ path }) => path),
  );
}
