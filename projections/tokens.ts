import { toBinary } from "@bufbuild/protobuf";
import { tokenAfter } from "../domain/access/state.js";
import { TokenSchema } from "../gen/muster/v1/access_pb.js";
import type { Projection } from "./projection.js";

/** Each token as it is now, revoked ones too. `position` is that of its last change. */
export const tokensProjection: Projection = {
  schema: `
    CREATE TABLE tokens (
      id TEXT PRIMARY KEY, hash TEXT NOT NULL, user TEXT NOT NULL,
      created INTEGER NOT NULL, position INTEGER NOT NULL, token BLOB NOT NULL
    );`,

  prepare(db) {
    const add = db.prepare("INSERT OR REPLACE INTO tokens VALUES (?, ?, ?, ?, ?, ?)");
    const change = db.prepare("UPDATE tokens SET position = ?, token = ? WHERE id = ?");
    return ({ position, event: { area } }) => {
      if (area.case !== "access") return;
      const [{ kind }, token] = [area.value, tokenAfter(area.value)];
      if (!token) return;
      const bytes = toBinary(TokenSchema, token);
      if (kind.case !== "tokenCreated") change.run(position, bytes, token.id);
      else add.run(token.id, kind.value.secretSha256, token.user, position, position, bytes);
    };
  },
};
