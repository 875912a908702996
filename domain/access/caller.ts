export type Role = "admin" | "user" | "agent";

/** Who is behind a command or query. */
export interface Caller {
  readonly user: string;
  readonly groups: readonly string[];
  readonly role: Role;
  /** The only cluster that an agent may act for. */
  readonly cluster?: string | undefined;
  readonly tokenId?: string | undefined;
  /** The call comes from inside this job. One that is confined has lost the token that it was submitted with. */
  readonly fromJob?: { readonly id: string; readonly isConfined: boolean } | undefined;
  /** Recorded in the events that the call causes. */
  readonly requestId?: string;
}

/** The group that every user is in. */
export const EVERYONE = "everyone";

/** The server, acting by itself. */
export const SYSTEM: Caller = { user: "muster", groups: [], role: "admin" };

/** Whoever holds the token that a server writes on its first start. */
export const ADMIN: Caller = { user: "admin", groups: [], role: "admin" };

/** Every caller of a server that asks for no token. */
export const ANONYMOUS: Caller = { user: "anonymous", groups: [], role: "admin" };

/** No token can be made for these users, so whatever they own came from an admin. */
export function isBuiltInAdmin(user: string): boolean {
  return user === ADMIN.user || user === ANONYMOUS.user;
}

/** The caller, in one of its calls. Spelt out, since spreading costs ten times as much. */
export function inCall({ user, groups, role, cluster, tokenId, fromJob }: Caller, requestId: string): Caller {
  return { user, groups, role, cluster, tokenId, fromJob, requestId } satisfies Record<keyof Caller, unknown>;
}

/** An agent's events name its machine, whichever token it holds. No user's name has a colon. */
export function agentAs(caller: Caller, cluster: string, node: string): Caller {
  return { ...caller, user: `agent:${cluster}/${node}` };
}
