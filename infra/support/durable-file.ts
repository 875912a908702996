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

/** Replaces a file, so that a crash leaves either the old content or the new. */
export function writeDurably(path: string, content: string | Uint8Array): void {
  const draft = `${path}.tmp`;
  try {
    writeFileSync(draft, content, { mode: 0o600 });
  } catch (error) {
    // Half a file would keep a full disk full.
    rmSync(draft, { force: true });
    throw error;
  }
  syncPath(draft);
  renameSync(draft, path);
  syncPath(dirname(path));
}
