// A directory as a payload: a tar archive in gzip, of files, directories and symbolic links.

import { lchownSync, mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { dirname, isAbsolute, join, normalize } from "node:path";
import { create, extract, type ReadEntry } from "tar";

export const MAX_BUNDLE_BYTES = 256 * 2 ** 20;
export const MAX_BUNDLE_ENTRIES = 100_000;

/** The same paths with the same contents and times give the same bytes. */
export function packBundle(dir: string, paths: readonly string[]): Promise<Buffer> {
  const options = { cwd: dir, gzip: true, portable: true, noDirRecurse: true, strict: true };
  // With one link each, files are stored whole. The "./" keeps a leading "@" from naming another archive.
  const filter = (_path: string, stat: object): boolean => Boolean(Object.assign(stat, { nlink: 1 }));
  return create({ ...options, filter }, [".", ...paths.map((path) => `./${path}`)]).concat();
}

/**
 * Fills an empty directory that nobody else can write to. Links are made last, and never inside another,
 * so nothing is written through one.
 */
export async function unpackBundle(
  file: string,
  dir: string,
  owner?: { readonly uid: number; readonly gid: number },
): Promise<void> {
  const links: { path: string; target: string }[] = [];
  let [bytes, entries, problem] = [0, 0, ""];
  function admits(entry: ReadEntry): boolean {
    const { path, type, linkpath = "" } = entry;
    bytes += entry.size;
    if (bytes > MAX_BUNDLE_BYTES || ++entries > MAX_BUNDLE_ENTRIES + 1) problem ||= "it is too large";
    if (isAbsolute(path) || path.split("/").includes("..")) problem ||= `${path} lies outside it`;
    if (!["File", "Directory", "SymbolicLink"].includes(type)) problem ||= `${path} is a ${type}`;
    if (problem || normalize(path).replace(/\/$/, "") === ".") return false;
    if (type === "SymbolicLink") links.push({ path, target: linkpath });
    entry.mode = ((entry.mode ?? 0) & 0o777) | (type === "Directory" ? 0o700 : 0);
    return type !== "SymbolicLink";
  }
  await extract({
    ...{ file, cwd: dir, strict: true, preserveOwner: false, ...owner },
    // The limit on bytes does its work, and a file of zeros is no attack.
    maxDecompressionRatio: Number.POSITIVE_INFINITY,
    filter: (_path, entry) => admits(entry as ReadEntry),
  });
  if (problem) throw new Error(problem);
  const root = realpathSync(dir);
  for (const { path } of links) mkdirSync(dirname(join(root, path)), { recursive: true });
  for (const { path, target } of links) {
    // A link's parent is a directory by now, so no other link can take its place.
    symlinkSync(target, join(root, path));
    if (owner) lchownSync(join(root, path), owner.uid, owner.gid);
  }
}
