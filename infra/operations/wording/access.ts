import { timestampDate } from "@bufbuild/protobuf/wkt";
import { tokenAfter } from "../../../domain/access/state.js";
import { roleOf } from "../../../domain/access/tokens.js";
import type { AccessEvent } from "../../../gen/muster/v1/access_pb.js";

export function summarizeAccess(event: AccessEvent): string {
  const token = tokenAfter(event);
  if (!token) return "";
  const { id, user, groups, cluster, expireTime } = token;
  if (event.kind.case === "tokenRevoked") return `token ${id} of ${user} was revoked`;
  const terms = [
    `role ${roleOf(token)}`,
    cluster && `cluster ${cluster}`,
    groups.length > 0 && `groups ${groups.join(", ")}`,
    expireTime ? `expires at ${timestampDate(expireTime).toISOString()}` : "never expires",
  ];
  const done = event.kind.case === "tokenCreated" ? "created" : "changed";
  return `token ${id} of ${user} was ${done}: ${terms.filter(Boolean).join("; ")}`;
}
