import type { Statement } from "better-sqlite3";
import { createProjector, openDatabase } from "../../projections/database.js";
import { Views } from "../../projections/views.js";

const spare: Disk[] = [];

/** A server's read models. Their tables and statements cost a fifth of a seed, so a disk is emptied and used again. */
export class Disk {
  readonly db = openDatabase(":memory:");
  readonly views = new Views(this.db);
  /** In the order in which a projector prepares them. */
  readonly #statements: Statement[] = [];

  /** An empty one. */
  static take(): Disk {
    const disk = spare.pop() ?? new Disk();
    disk.db.exec("BEGIN");
    return disk;
  }

  giveBack(): void {
    this.db.exec("ROLLBACK");
    spare.push(this);
  }

  /** Each life of a server has a new one, which remembers nothing. */
  newProjector(): ReturnType<typeof createProjector> {
    let next = 0;
    const prepare = (sql: string): Statement => {
      this.#statements[next] ??= this.db.prepare(sql);
      return this.#statements[next++];
    };
    return createProjector({ prepare, transaction: (work) => this.db.transaction(work) });
  }
}
