import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";

/** Only Linux has it. */
const FD_INFO = "/proc/self/fdinfo";
const O_CLOEXEC = 0o2000000;

/**
 * Closes what the agent's parent left open, which would pass to every job. Node marks its own descriptors
 * close-on-exec, but inherited ones only up to the first gap after 15.
 */
export function closeInherited(lastKept: number): void {
  if (!existsSync(FD_INFO)) return;
  for (const fd of readdirSync(FD_INFO).map(Number)) {
    // The listing has the descriptor that read it.
    if (fd <= lastKept || !existsSync(`${FD_INFO}/${fd}`)) continue;
    const [, flags] = /^flags:\s*([0-7]+)$/m.exec(readFileSync(`${FD_INFO}/${fd}`, "utf8")) ?? [];
    if (flags && (Number.parseInt(flags, 8) & O_CLOEXEC) === 0) closeSync(fd);
  }
}
