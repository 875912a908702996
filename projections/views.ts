import type { Database, Statement } from "better-sqlite3";
import { decodeEntry } from "../domain/entry.js";

/** Of a job's submission. No column holds it. */
function arrayIndexIn(position: number, data: Uint8Array): number | null {
  const kind = decodeEntry(position, data).event.area.value?.kind;
  return kind?.case === "jobSubmitted" ? (kind.value.spec?.array?.index ?? null) : null;
}

/** A connection for reading the read models. The functions in `queries/` take one. */
export class Views {
  readonly #statements = new Map<string, Statement>();
  readonly #inTransaction: (read: () => unknown) => unknown;

  constructor(private readonly db: Database) {
    this.#inTransaction = db.transaction((read: () => unknown) => read());
    db.function("array_index", { deterministic: true }, arrayIndexIn);
  }

  /** Statements are kept, so `sql` must be one of a fixed few texts; values go in `parameters`. */
  all<Row>(sql: string, ...parameters: unknown[]): Row[] {
    return this.#prepared(sql).all(...parameters) as Row[];
  }

  get<Row>(sql: string, ...parameters: unknown[]): Row | undefined {
    return this.#prepared(sql).get(...parameters) as Row | undefined;
  }

  /** No other statement may run until the iteration has ended. */
  iterate<Row>(sql: string, ...parameters: unknown[]): Iterable<Row> {
    return this.#prepared(sql).iterate(...parameters) as Iterable<Row>;
  }

  /** All that `read` sees is as of one position. */
  snapshot<Result>(read: (views: Views) => Result): Result {
    return this.#inTransaction(() => read(this)) as Result;
  }

  /** The last position that has been projected. */
  position(): number {
    return this.get<{ position: number }>("SELECT position FROM progress")?.position ?? 0;
  }

  #prepared(sql: string): Statement {
    const statement = this.#statements.get(sql) ?? this.db.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
