import { roleOf } from "../../domain/access/tokens.js";
import type { Token } from "../../gen/muster/v1/access_pb.js";
import { msOf, timeText } from "../../infra/support/time.js";
import { details, table } from "../support/output/table.js";

function stateOf({ revokeTime, expireTime }: Token): string {
  if (revokeTime) return "revoked";
  return expireTime && msOf(expireTime) <= Date.now() ? "expired" : "valid";
}

const expiryOf = ({ expireTime }: Token): string => timeText(expireTime) || "never";

export function tokenTable(tokens: readonly Token[]): string[] {
  return table(tokens, {
    ID: ({ id }) => id,
    USER: ({ user }) => user,
    ROLE: roleOf,
    GROUPS: ({ groups }) => groups.join(","),
    CLUSTER: ({ cluster }) => cluster,
    STATE: stateOf,
    EXPIRES: expiryOf,
    DESCRIPTION: ({ description }) => description,
  });
}

export function tokenDetails(token: Token): string[] {
  return details({
    Id: token.id,
    User: token.user,
    Role: roleOf(token),
    Groups: token.groups.join(", "),
    Cluster: token.cluster,
    Description: token.description,
    State: stateOf(token),
    Created: token.createTime ? `${timeText(token.createTime)} by ${token.creator}` : "",
    Expires: expiryOf(token),
    Revoked: timeText(token.revokeTime),
  });
}
