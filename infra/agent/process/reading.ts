import type { OutputPage, Reading } from "../executor.js";
import { Output } from "./output.js";
import { readRecord } from "./record.js";

/** A page of the output in a pod's directory. `segmentBytes` is given while the pod lives. */
export function readPage(
  dir: string,
  cursor: bigint,
  { tailLines }: Reading,
  segmentBytes?: number,
): OutputPage {
  for (let tries = 1; ; tries++) {
    try {
      const output = Output.reopen(dir, segmentBytes ?? readRecord(dir).segmentBytes);
      const from = cursor === 0n && tailLines !== undefined ? output.cursorOfLast(tailLines) : cursor;
      return output.read(from, segmentBytes === undefined);
    } catch (error) {
      // The supervisor may have just deleted the oldest segment.
      if ((error as NodeJS.ErrnoException).code !== "ENOENT" || tries === 10) throw error;
    }
  }
}
