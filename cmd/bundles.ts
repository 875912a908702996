// Runs a file that scripts/bundle-verbs.mjs made, with V8's compiled code from an earlier run. Node has such a cache
// of its own only from version 22.
import {
  closeSync,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Script } from "node:vm";
import { cacheDir } from "../infra/support/paths.js";

const GROUP_AND_OTHERS = 0o077;

/** The cache is code, so only this account's own is believed. V8 checks little more than the source's length. */
function readCache(path: string, stamp: Buffer): Buffer | undefined {
  try {
    const descriptor = openSync(path, "r");
    const [{ uid, mode }, bytes] = [fstatSync(descriptor), readFileSync(descriptor)];
    closeSync(descriptor);
    const isSound = uid === process.geteuid?.() && !(mode & GROUP_AND_OTHERS);
    return isSound && stamp.equals(bytes.subarray(-stamp.length))
      ? bytes.subarray(0, -stamp.length)
      : undefined;
  } catch {
    return undefined;
  }
}

function writeCache(path: string, bytes: Buffer): void {
  // Commands start together, also on machines that share a home.
  const draft = `${path}.${Math.random()}`;
  try {
    // Under sudo, the home may be another's, who could then not use a folder made here.
    if (statSync(nearestFolder(path)).uid !== process.geteuid?.()) return;
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    try {
      writeFileSync(draft, bytes, { mode: 0o600, flag: "wx", flush: true });
      renameSync(draft, path);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch {
    // Without a home to write in, each start compiles.
  }
}

function nearestFolder(path: string): string {
  const parent = dirname(path);
  return statSync(parent, { throwIfNoEntry: false }) ? parent : nearestFolder(parent);
}

function cachePath(name: string): string | undefined {
  try {
    return join(cacheDir(), `${name}-${process.version}-${process.arch}`);
  } catch {
    // In a container, the account may have no home.
    return undefined;
  }
}

/** The bundle's exports. Undefined if there is none of that name. */
export function runBundle(name: string): unknown {
  const filename = fileURLToPath(new URL(`${name}.cjs`, import.meta.url));
  const file = statSync(filename, { throwIfNoEntry: false });
  if (!file) return undefined;
  const [path, stamp] = [cachePath(name), Buffer.from(`\n${filename} ${file.size} ${file.ctimeMs}`)];
  const cachedData = path ? readCache(path, stamp) : undefined;
  const source = `(function (module, require, __filename) {${readFileSync(filename, "utf8")}\n})`;
  const script = new Script(source, { filename, cachedData });
  // The cache holds only what has run, so it is taken after real work.
  if (
    path &&
    script.cachedDataRejected !== false &&
    !process.argv.some((arg) => /^--(help|version)$/.test(arg))
  )
    process.once(
      "exit",
      (code) => code || writeCache(path, Buffer.concat([script.createCachedData(), stamp])),
    );
  const module = { exports: {}, import: (specifier: string) => import(specifier) };
  script.runInThisContext()(module, createRequire(filename), filename);
  return module.exports;
}
