import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** An error's message without Node's code and call, such as "no space left on device". */
export function reasonOf(error: unknown): string {
  return (error as Error).message.replace(/^E[A-Z]+: ([^,]+),.*/, "$1");
}

/** Given a bare encoding, Node 20 takes longer to make these than to read a small file. */
const AS_TEXT = { encoding: "utf8", flag: "r" } as const;

/** Undefined if the file is missing or cannot be read. */
export function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, AS_TEXT);
  } catch {
    return undefined;
  }
}

/** Undefined if the file is missing, or was cut short by a crash. */
export function readJson<T>(path: string): T | undefined {
  try {
    return JSON.parse(readFileSync(path, AS_TEXT));
  } catch {
    return undefined;
  }
}

/** In one step, so that a crash leaves the old text or the new. */
function replaceFile(path: string, text: string): void {
  writeFileSync(`${path}.new`, text);
  renameSync(`${path}.new`, path);
}

export function replaceJson(path: string, value: unknown): void {
  replaceFile(path, JSON.stringify(value));
}

/** Gives the file this text in one step, unless it has it. */
export function mendFile(path: string, text: string): void {
  if (readIfThere(path) !== text) replaceFile(path, text);
}

/** Makes each folder of a relative path. Node's recursive `mkdir` never returns if the working directory is deleted. */
export function makeFolders(path: string): void {
  if (existsSync(path)) return;
  if (dirname(path) !== ".") makeFolders(dirname(path));
  mkdirSync(path, { mode: 0o700 });
}
