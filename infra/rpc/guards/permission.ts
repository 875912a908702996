import type { Caller, Role } from "../../../domain/access/caller.js";
import { requireJobCall } from "../../../domain/access/from-job.js";
import { quoted, Refusal } from "../../../domain/refusal.js";
import type { Access } from "../door.js";

export type TokenAccess = Exclude<Access, "public" | "own-credentials">;

const ROLES: Record<TokenAccess, readonly Role[]> = {
  user: ["user", "admin"],
  "user-or-stranger": ["user", "admin"],
  agent: ["agent", "admin"],
  "user-or-agent": ["user", "agent", "admin"],
  admin: ["admin"],
};

export function needsToken(access: Access, hasOne: boolean): access is TokenAccess {
  if (access === "user-or-stranger") return hasOne;
  return access !== "public" && access !== "own-credentials";
}

export function requireAccess(caller: Caller, access: TokenAccess, callName: string): void {
  requireJobCall(caller, callName);
  const roles = ROLES[access];
  if (roles.includes(caller.role)) return;
  const has = `the token of ${quoted(caller.user)} has the role ${caller.role}`;
  throw new Refusal("denied", `${callName} needs the role ${roles.join(" or ")}, and ${has}`);
}
