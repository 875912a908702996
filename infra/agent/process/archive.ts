import { mkdirSync, renameSync } from "node:fs";
import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Logger } from "../../support/logger.js";

const SWEEP_EVERY_MS = 5 * 60_000;

export interface Retention {
  readonly ageMs: number;
  readonly pods: number;
  readonly bytes: number;
}

export const DEFAULT_RETENTION: Retention = { ageMs: 7 * 86_400_000, pods: 10_000, bytes: 10 * 2 ** 30 };

interface Kept {
  readonly endMs: number;
  readonly bytes: number;
}

/** The directories of finished pods, deleted oldest first once they pass a limit of the retention. */
export class Archive {
  readonly #measured = new Map<string, Kept>();
  readonly #timer: NodeJS.Timeout;
  #sweeping: Promise<void> = Promise.resolve();
  #closed = false;

  constructor(
    private readonly dir: string,
    private readonly retention: Retention,
    private readonly logger: Logger,
  ) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    this.#timer = setInterval(
      () => void this.sweep(),
      Math.min(SWEEP_EVERY_MS, retention.ageMs + 1000),
    ).unref();
    void this.sweep();
  }

  pathOf(key: string): string {
    return join(this.dir, key);
  }

  /** A pod that never started has no directory to take. */
  take(key: string, podDir: string): void {
    try {
      renameSync(podDir, this.pathOf(key));
    } catch (error) {
      this.logger.debug({ err: error, dir: podDir }, "a pod's directory was not archived");
    }
  }

  sweep(): Promise<void> {
    this.#sweeping = this.#sweeping
      .then(() => this.#sweep())
      .catch((error: unknown) => this.logger.warn({ err: error }, "old output could not be deleted"));
    return this.#sweeping;
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#timer);
    await this.#sweeping;
  }

  async #sweep(): Promise<void> {
    for (const key of await readdir(this.dir)) {
      if (this.#closed) return;
      if (!this.#measured.has(key)) this.#measured.set(key, await measure(this.pathOf(key)));
    }
    const { ageMs, pods, bytes } = this.retention;
    const newestFirst = [...this.#measured].sort(([, a], [, b]) => b.endMs - a.endMs);
    let total = 0;
    for (const [index, [key, kept]] of newestFirst.entries()) {
      total += kept.bytes;
      if (this.#closed || (index < pods && total <= bytes && Date.now() - kept.endMs <= ageMs)) continue;
      this.#measured.delete(key);
      await rm(this.pathOf(key), { recursive: true, force: true }).catch((error: unknown) =>
        this.logger.warn(
          { err: error, dir: this.pathOf(key) },
          "a finished pod's directory could not be deleted",
        ),
      );
    }
  }
}

async function measure(dir: string): Promise<Kept> {
  const names = await readdir(dir).catch(() => []);
  const found = await Promise.all(
    [".", ...names].map((name) => stat(join(dir, name)).catch(() => undefined)),
  );
  const files = found.filter((file) => file !== undefined);
  return {
    endMs: files.reduce((latest, { mtimeMs }) => Math.max(latest, mtimeMs), 0),
    bytes: files.reduce((sum, { size }) => sum + size, 0),
  };
}
