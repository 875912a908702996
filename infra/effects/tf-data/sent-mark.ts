import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import type { Sent } from "../../../domain/tf-data/splits.js";

const MARK_BYTES = 100;

function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, "latin1").trim();
  } catch {
    return "";
  }
}

/**
 * A note of how far the server's own port has sent its runs of splits. It is never synced: the kernel keeps
 * it through the server's crash, and after the machine's it may be behind, which the boot's id gives away.
 */
export class SentMark {
  readonly #boot = readOrEmpty("/proc/sys/kernel/random/boot_id");
  #file: number | undefined;

  constructor(private readonly path: string) {}

  read(): Sent {
    const [through, term, boot] = readOrEmpty(this.path).split(" ");
    return { through: Number(through) || 0, exactIn: boot && boot === this.#boot ? Number(term) : undefined };
  }

  write({ through, exactIn }: Sent): void {
    this.#file ??= openSync(this.path, "w", 0o600);
    const text = exactIn === undefined ? `${through}` : `${through} ${exactIn} ${this.#boot}`;
    writeSync(this.#file, text.padEnd(MARK_BYTES), 0, "latin1");
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }
}
