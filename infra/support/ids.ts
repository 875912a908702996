import { randomFillSync } from "node:crypto";
import { monotonicFactory } from "ulid";

const POOL_BYTES = 4_096;

/** Makes lower-case ULIDs that rise even within a millisecond. */
export function idFactory(): (nowMs: number) => string {
  // Left to itself, `ulid` asks the system for each character's random byte.
  const pool = new Uint8Array(POOL_BYTES);
  let used = POOL_BYTES;
  const ulid = monotonicFactory(() => {
    if (used === POOL_BYTES) {
      randomFillSync(pool);
      used = 0;
    }
    return (pool[used++] ?? 0) / 256;
  });
  return (nowMs) => ulid(nowMs).toLowerCase();
}
