// What fixed logs mean to this code: digests of the state and of the read models, at many points in each.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import type { DescMessage } from "@bufbuild/protobuf";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { absorb, createReplica } from "../../infra/engine/replica.js";
import { encodeData } from "../../infra/engine/snapshots/codec.js";
import { Cursor } from "../../infra/log/cursor.js";
import { type Commit, START } from "../../infra/log/log.js";
import { createMemoryStore } from "../../infra/log/memory.js";
import { createProjector, openDatabase } from "../../projections/database.js";

const LOOKS_PER_LOG = 20;

export const PINNED = new URL("pinned.json", import.meta.url);
export const LOGS = new URL("logs.json.gz", import.meta.url);

/** Each is its stored records, in base64. */
export const storedLogs = (): string[][] => JSON.parse(gunzipSync(readFileSync(LOGS)).toString());

export function commitsOf(records: readonly string[]): Commit[] {
  const cursor = new Cursor(createMemoryStore(), START);
  return records.flatMap((text, offset) => {
    const { batch, counts } = cursor.step({ offset, bytes: Buffer.from(text, "base64") });
    return (counts && cursor.commit(batch)) || [];
  });
}

export function digestsOf(logs: readonly string[][]): { state: string; readModels: string } {
  const [state, readModels] = [createHash("sha256"), createHash("sha256")];
  for (const commits of logs.map(commitsOf)) {
    const [replica, db] = [createReplica(), openDatabase(":memory:")];
    const project = createProjector(db);
    const tables = db.prepare(
      "SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'progress' ORDER BY name",
    );
    const step = Math.ceil(commits.length / LOOKS_PER_LOG);
    for (const [index, commit] of commits.entries()) {
      absorb(replica, commit);
      project([commit]);
      const left = commits.length - 1 - index;
      if (left % step !== 0) continue;
      state.update(encodeData(replica));
      for (const table of tables.pluck().all()) {
        // The events table only grows.
        if (table === "events" && left > 0) continue;
        const rows = db.prepare(`SELECT * FROM ${table}`).raw().all();
        readModels.update(JSON.stringify([table, rows.map((row) => JSON.stringify(row)).sort()]));
      }
    }
    db.close();
  }
  return { state: state.digest("hex"), readModels: readModels.digest("hex") };
}

/** Changes when events gain a kind or a field, which the fixed logs cannot have. */
export function digestOfEventFields(): string {
  const messages = new Set<DescMessage>([EventSchema]);
  const names: string[] = [];
  for (const { typeName, fields } of messages) {
    for (const { number, message } of fields) {
      names.push(`${typeName}.${number}`);
      if (message) messages.add(message);
    }
  }
  return createHash("sha256").update(names.sort().join()).digest("hex");
}
