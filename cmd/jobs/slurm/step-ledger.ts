// The sruns of one script share out its job through a folder that only lives as long as the run.
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import type { Claim } from "./step-layout.js";

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** A link `N` names the process of step N, and `N.json` has its claims. A step chooses only after all before it have. */
export class StepLedger {
  readonly id: number;
  readonly #earlier: Set<number>;

  constructor(private readonly dir: string) {
    mkdirSync(dir, { recursive: true });
    let id = readdirSync(dir).filter((name) => /^\d+$/.test(name)).length;
    while (!this.#take(id)) id++;
    this.id = id;
    this.#earlier = new Set(Array(id).keys());
  }

  /** What earlier steps hold. Undefined while one of them has yet to choose. */
  held(): Claim[] | undefined {
    const held: Claim[] = [];
    for (const id of this.#earlier) {
      const claims = isAlive(Number(readlinkSync(join(this.dir, `${id}`)))) ? this.#claimsOf(id) : [];
      if (!claims) return undefined;
      if (claims.length === 0) this.#earlier.delete(id);
      held.push(...claims);
    }
    return held;
  }

  /** Call with none to give them back. */
  hold(claims: readonly Claim[]): void {
    const path = join(this.dir, `${this.id}.json`);
    writeFileSync(`${path}.new`, JSON.stringify(claims));
    renameSync(`${path}.new`, path);
  }

  #take(id: number): boolean {
    try {
      symlinkSync(`${process.pid}`, join(this.dir, `${id}`));
      return true;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "EEXIST") return false;
      throw error;
    }
  }

  #claimsOf(id: number): Claim[] | undefined {
    try {
      return JSON.parse(readFileSync(join(this.dir, `${id}.json`), "utf8"));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
      throw error;
    }
  }
}
