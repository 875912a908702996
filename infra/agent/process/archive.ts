import { existsSync, mkdirSync, renameSync } from "node:fs";
import { lstat, readdir, rm, statfs } from "node:fs/promises";
import { join } from "node:path";
import type { Logger } from "../../support/logger.js";

const SWEEP_EVERY_MS = 5 * 60_000;

export interface Retention {
  readonly ageMs: number;
  readonly pods: number;
  readonly bytes: number;
}

export const DEFAULT_RETENTION: Retention = { ageMs: 7 * 86_400_000, pods: 10_000, bytes: 10 * 2 ** 30 };

/** A directory elsewhere that is counted and deleted with a pod's own. */
export interface Annex {
  readonly path: string;
  remove(): Promise<void>;
}

interface Kept {
  readonly annex: Annex | undefined;
  readonly key: string;
  readonly owner: string;
  readonly endMs: number;
  readonly bytes: number;
}

/** Finished pods take no more than this part of their disk. */
const MOST_OF_DISK = 1 / 4;

/** The oldest pods of whoever holds the most, until the rest are within the limit. `kept` is newest first. */
function surplusOf(kept: readonly Kept[], limit: number, sizeOf: (pod: Kept) => number): Kept[] {
  const owners = new Map<string, { size: number; pods: Kept[] }>();
  let total = 0;
  for (const pod of kept) {
    const owner = owners.get(pod.owner) ?? { size: 0, pods: [] };
    owners.set(pod.owner, owner);
    owner.pods.push(pod);
    owner.size += sizeOf(pod);
    total += sizeOf(pod);
  }
  const surplus: Kept[] = [];
  while (total > limit) {
    const largest = [...owners.values()].reduce((a, b) => (b.size > a.size ? b : a));
    const oldest = largest.pods.pop() as Kept;
    largest.size -= sizeOf(oldest);
    total -= sizeOf(oldest);
    surplus.push(oldest);
  }
  return surplus;
}

/** The directories of finished pods, deleted once they pass a limit of the retention. */
export class Archive {
  readonly #measured = new Map<string, Kept>();
  readonly #timer: NodeJS.Timeout;
  #sweeping: Promise<void> = Promise.resolve();
  #closed = false;

  constructor(
    private readonly dir: string,
    private readonly retention: Retention,
    private readonly logger: Logger,
    /** May throw for a directory that is damaged. */
    private readonly ownerIn: (podDir: string) => string = () => "",
    /** Likewise. */
    private readonly annexOf: (podDir: string) => Annex | undefined = () => undefined,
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
      if (!existsSync(this.dir)) mkdirSync(this.dir, { recursive: true, mode: 0o700 });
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
      if (!this.#measured.has(key)) this.#measured.set(key, await this.#measure(key));
    }
    const { ageMs, pods, bytes } = this.retention;
    const { blocks, bsize } = await statfs(this.dir);
    const room = Math.min(bytes, MOST_OF_DISK * blocks * bsize || bytes);
    const rules = [
      (kept: Kept[]) => kept.filter(({ endMs }) => Date.now() - endMs > ageMs),
      (kept: Kept[]) => surplusOf(kept, pods, () => 1),
      (kept: Kept[]) => surplusOf(kept, room, (pod) => pod.bytes),
    ];
    for (const rule of rules) {
      for (const { key, annex } of rule([...this.#measured.values()].sort((a, b) => b.endMs - a.endMs))) {
        if (this.#closed) return;
        this.#measured.delete(key);
        await annex
          ?.remove()
          .catch((err: unknown) =>
            this.logger.warn({ err, dir: annex.path }, "a pod's working directory was not deleted"),
          );
        await rm(this.pathOf(key), { recursive: true, force: true }).catch((err: unknown) =>
          this.logger.warn({ err, dir: this.pathOf(key) }, "a finished pod's directory could not be deleted"),
        );
      }
    }
  }

  async #measure(key: string): Promise<Kept> {
    const dir = this.pathOf(key);
    let owner = "";
    let annex: Annex | undefined;
    try {
      owner = this.ownerIn(dir);
      annex = this.annexOf(dir);
    } catch {}
    // A job may have given its own files any time.
    const own = [".", ...(await readdir(dir).catch(() => []))].filter((name) => name !== "work");
    const files = await Promise.all(own.map((name) => lstat(join(dir, name)).catch(() => undefined)));
    const endMs = Math.max(...files.map((file) => file?.mtimeMs ?? 0));
    const bytes = files.reduce(
      (sum, file) => sum + (file?.size ?? 0),
      await bytesUnder(annex?.path ?? join(dir, "work")),
    );
    return { key, owner, annex, endMs, bytes };
  }
}

/** Links are not followed. */
async function bytesUnder(path: string): Promise<number> {
  const file = await lstat(path).catch(() => undefined);
  let bytes = 512 * (file?.blocks ?? 0);
  for (const name of file?.isDirectory() ? await readdir(path).catch(() => []) : []) {
    bytes += await bytesUnder(join(path, name));
  }
  return bytes;
}
