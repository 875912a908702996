import { create, equals, type MessageInitShape } from "@bufbuild/protobuf";
import { type Duration, type Timestamp, timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { type AccessEventSchema, Role, type Token, TokenSchema } from "../../gen/muster/v1/access_pb.js";
import type {
  CreateTokenRequest,
  RevokeTokensRequest,
  UpdateTokenRequest,
} from "../../gen/muster/v1/token_service_pb.js";
import type { Context, Decision, Draft } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkClusterName, checkLine, checkName } from "../text.js";
import { ADMIN, ANONYMOUS, type Caller, SYSTEM } from "./caller.js";
import { requireAdmin } from "./permissions.js";
import type { Access } from "./state.js";

export const MAX_TOKENS = 100_000;
const MAX_GROUPS = 256;
const MAX_NAME_LENGTH = 128;
const MAX_DESCRIPTION_LENGTH = 500;
const MAX_LIFETIME_YEARS = 200;
const YEAR_MS = 365 * 86_400_000;
const ID_LENGTH = 12;
/** No colon, which basic credentials and agents' names in the audit use, and nothing that passes for a flag. */
const USER_NAME = /^\w[\w.@+-]*$/;
const RESERVED_USERS = [SYSTEM.user, ADMIN.user, ANONYMOUS.user];

export const ROLES: Readonly<Record<Caller["role"], Role>> = {
  user: Role.USER,
  admin: Role.ADMIN,
  agent: Role.AGENT,
};

export function roleOf({ role }: Pick<Token, "role">): Caller["role"] {
  return role === Role.ADMIN ? "admin" : role === Role.AGENT ? "agent" : "user";
}

export function callerWith(token: Token): Caller {
  const { id, user, groups, cluster } = token;
  return { user, groups, role: roleOf(token), cluster: cluster || undefined, tokenId: id };
}

export function tokenIdOf(secretHash: string): string {
  return secretHash.slice(0, ID_LENGTH);
}

/** Why the token no longer holds, if it does not. */
export function lapseOf({ revokeTime, expireTime }: Token, nowMs: number): string | undefined {
  if (revokeTime) return `was revoked at ${new Date(timestampMs(revokeTime)).toISOString()}`;
  const expireMs = expireTime ? timestampMs(expireTime) : Number.POSITIVE_INFINITY;
  return expireMs <= nowMs ? `expired at ${new Date(expireMs).toISOString()}` : undefined;
}

export function maySeeTokensOf(caller: Caller, user: string): boolean {
  return caller.role === "admin" || caller.user === user;
}

export function noSuchToken(id: string): Refusal {
  // Someone who gives the secret in place of the id must not see it repeated.
  const named =
    id.length > ID_LENGTH ? `that id, since ids have ${ID_LENGTH} digits` : `the id ${quoted(id)}`;
  return new Refusal("not-found", `no token has ${named}`);
}

function accessEvent(kind: MessageInitShape<typeof AccessEventSchema>["kind"]): Draft {
  return { area: { case: "access", value: { kind } } } as Draft;
}

function checkUser(user: string): void {
  checkName(user, "user", MAX_NAME_LENGTH);
  if (!USER_NAME.test(user)) {
    throw invalid("user", `${quoted(user)} may have only letters, digits, "_" and, after the first, ".@+-"`);
  }
  if (RESERVED_USERS.includes(user.toLowerCase())) {
    throw invalid("user", `${quoted(user)} is a name that the server uses itself`);
  }
}

function checkedGroups(groups: readonly string[]): string[] {
  if (groups.length > MAX_GROUPS) throw invalid("groups", `a token may have at most ${MAX_GROUPS}`);
  for (const [index, group] of groups.entries()) checkName(group, `groups[${index}]`, MAX_NAME_LENGTH);
  return [...new Set(groups)];
}

function expiryAfter(lifetime: Duration | undefined, nowMs: number): Timestamp | undefined {
  const ms = Number(lifetime?.seconds ?? 0) * 1000 + (lifetime?.nanos ?? 0) / 1e6;
  if (ms < 0 || ms > MAX_LIFETIME_YEARS * YEAR_MS) {
    throw invalid("lifetime", `must be from zero to ${MAX_LIFETIME_YEARS} years`);
  }
  return ms > 0 ? timestampFromMs(nowMs + Math.ceil(ms)) : undefined;
}

export function createToken(
  { tokens }: Access,
  { caller, nowMs }: Context,
  request: CreateTokenRequest,
  secretSha256: string,
): Decision<Token> {
  requireAdmin(caller, "create a token");
  const { user, cluster, description } = request;
  const role = request.role || Role.USER;
  checkUser(user);
  checkLine(description, "description", MAX_DESCRIPTION_LENGTH);
  if (!Object.values(ROLES).includes(role)) throw invalid("role", `${role} is not a role`);
  if (role === Role.AGENT) checkClusterName(cluster, "cluster");
  else if (cluster) throw invalid("cluster", "only an agent's token is bound to a cluster");
  if (tokens.size >= MAX_TOKENS) {
    throw new Refusal("exhausted", `the server has ${MAX_TOKENS} tokens, which is its limit; revoke some`);
  }
  const token = create(TokenSchema, {
    ...{ id: tokenIdOf(secretSha256), user, role, cluster, description },
    groups: checkedGroups(request.groups),
    creator: caller.user,
    createTime: timestampFromMs(nowMs),
    expireTime: expiryAfter(request.lifetime, nowMs),
  });
  if (tokens.has(token.id)) throw new Refusal("unavailable", "the new token's id is taken; try again");
  return { events: [accessEvent({ case: "tokenCreated", value: { token, secretSha256 } })], result: token };
}

export function updateToken(
  { tokens }: Access,
  { caller, nowMs }: Context,
  { id, groups, description, lifetime }: UpdateTokenRequest,
): Decision<Token> {
  requireAdmin(caller, "change a token");
  const before = tokens.get(id);
  if (!before) throw noSuchToken(id);
  checkLine(description ?? "", "description", MAX_DESCRIPTION_LENGTH);
  const token: Token = {
    ...before,
    groups: groups ? checkedGroups(groups.names) : before.groups,
    description: description ?? before.description,
    expireTime: lifetime ? expiryAfter(lifetime, nowMs) : before.expireTime,
  };
  const isSame = equals(TokenSchema, before, token);
  return { events: isSame ? [] : [accessEvent({ case: "tokenUpdated", value: token })], result: token };
}

/** The result has the tokens that had not been revoked before. */
export function revokeTokens(
  { tokens }: Access,
  { caller, nowMs }: Context,
  { which }: RevokeTokensRequest,
): Decision<Token[]> {
  if (!which.value) throw invalid("id", "name a token by its id, or a user");
  const chosen =
    which.case === "id"
      ? [tokens.get(which.value) ?? []].flat()
      : [...tokens.values()].filter(({ user }) => user === which.value);
  const owner = which.case === "user" ? which.value : chosen[0]?.user;
  if (owner !== undefined && !maySeeTokensOf(caller, owner)) requireAdmin(caller, "revoke another's token");
  const result = chosen.map((token) => ({ ...token, revokeTime: timestampFromMs(nowMs) }));
  return { events: result.map((value) => accessEvent({ case: "tokenRevoked", value })), result };
}
