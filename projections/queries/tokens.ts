import { fromBinary } from "@bufbuild/protobuf";
import { type Token, TokenSchema } from "../../gen/muster/v1/access_pb.js";
import type { Views } from "../views.js";

export interface StoredToken {
  readonly token: Token;
  readonly hash: string;
  /** That of its last change. */
  readonly position: number;
  /** 1 if the cell is held for a restore that is later than that, and may have undone its revocation. */
  readonly isDoubted: 0 | 1;
}

type Row = Omit<StoredToken, "token"> & { readonly token: Uint8Array };

export function findToken(views: Views, id: string): StoredToken | undefined {
  const row = views.get<Row>(
    `SELECT token, hash, position, EXISTS (SELECT 1 FROM restores WHERE restores.position > tokens.position) AS isDoubted
     FROM tokens WHERE id = ?`,
    id,
  );
  return row && { ...row, token: fromBinary(TokenSchema, row.token) };
}

/** By user, then oldest first. With no user, everyone's. */
export function listTokens(views: Views, user: string): Token[] {
  return views
    .all<Row>("SELECT token FROM tokens WHERE ? IN (user, '') ORDER BY user, created", user)
    .map(({ token }) => fromBinary(TokenSchema, token));
}
