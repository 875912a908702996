import { statfsSync } from "node:fs";
import { isDiskFault } from "../engine/read-models.js";
import { bytesText } from "../support/words.js";

/** SQLite needs about so much to open its files and commit. */
const LEAST_FREE_BYTES = 2 ** 20;

/** SQLite says only "disk I/O error" or "unable to open", so this looks at the disk. */
export function withDiskAdvice(error: unknown, dir: string): unknown {
  if (!isDiskFault(error)) return error;
  let why = "check that its disk is sound and writable, and that no quota or limit on file size is reached";
  try {
    const { bavail, bsize, files, ffree } = statfsSync(dir);
    if (bavail * bsize < LEAST_FREE_BYTES)
      why = `its disk is full, with ${bytesText(bavail * bsize)} free. Free some room`;
    else if (files > 0 && ffree === 0) why = "its disk is full, with no inode free. Delete some files";
  } catch {
    // The directory itself could not be made, and the error says why.
    return error;
  }
  return new Error(`The server cannot write to ${dir} (${error.message}): ${why}`, { cause: error });
}
