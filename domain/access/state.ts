import type { AccessEvent, Token } from "../../gen/muster/v1/access_pb.js";

export interface Access {
  /** By id. One that has expired stays until it is revoked, since it can be given more time. */
  readonly tokens: Map<string, Token>;
}

export function createAccess(): Access {
  return { tokens: new Map() };
}

/** The token as the event leaves it. */
export function tokenAfter({ kind }: AccessEvent): Token | undefined {
  return kind.case === "tokenCreated" ? kind.value.token : kind.value;
}

export function evolveAccess({ tokens }: Access, event: AccessEvent): void {
  const token = tokenAfter(event);
  if (token?.revokeTime) tokens.delete(token.id);
  else if (token) tokens.set(token.id, token);
}
