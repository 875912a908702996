import { closeSync, fsyncSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Makes a file, or a directory's list of names, survive a power cut. */
export function syncPath(path: string): void {
  const descriptor = openSync(path, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Replaces a file with what `write` puts in a descriptor, so that a crash leaves either the old content or the new. */
export function replaceDurably(path: string, write: (descriptor: number) => void): void {
  const draft = `${path}.tmp`;
  const descriptor = openSync(draft, "w", 0o600);
  try {
    write(descriptor);
    fsyncSync(descriptor);
  } catch (error) {
    // Half a file would keep a full disk full.
    rmSync(draft, { force: true });
    throw error;
  } finally {
    closeSync(descriptor);
  }
  renameSync(draft, path);
  syncPath(dirname(path));
}

export function writeDurably(path: string, content: string | Uint8Array): void {
  replaceDurably(path, (descriptor) => writeFileSync(descriptor, content));
}
