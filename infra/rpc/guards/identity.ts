import type { Caller } from "../../../domain/access/caller.js";
import { Refusal } from "../../../domain/refusal.js";

export interface Identity {
  readonly caller: Caller;
  /** Asked again and again while a call is open: the refusal, once the credential no longer holds. */
  lapsed?(): Refusal | undefined;
}

/** Finds who is behind an `authorization` header, or throws a `Refusal`. */
export type Authenticator = (
  authorization: string | undefined,
  /** Another replica has admitted the call and passed it on. Anyone can claim so: use it only in messages. */
  forwarded?: boolean,
) => Identity | Promise<Identity>;

/** For a port that asks for no credentials, and ignores any that come. */
export function everyoneIs(caller: Caller): Authenticator {
  const identity = { caller };
  return () => identity;
}

export interface Credentials {
  readonly token: string;
  /** The name that basic credentials give. */
  readonly user?: string;
  /** JOB/RUN, when an agent calls for a job. */
  readonly run?: string;
}

export function readCredentials(authorization: string | undefined): Credentials {
  if (!authorization) throw new Refusal("unauthenticated", "this call needs a token");
  const [, scheme = "", value = ""] = /^(\w+) +(\S+) *$/.exec(authorization) ?? [];
  if (scheme.toLowerCase() === "bearer") return { token: value };
  const [, run, token] = (scheme === "Run" && /^([^:]+):(.+)$/.exec(value)) || [];
  if (token) return { token, run };
  const pair = scheme.toLowerCase() === "basic" ? Buffer.from(value, "base64").toString() : "";
  const colon = pair.lastIndexOf(":");
  if (colon >= 0) return { user: pair.slice(0, colon), token: pair.slice(colon + 1) };
  throw new Refusal(
    "unauthenticated",
    'the authorization header must be "Bearer TOKEN", or basic credentials with the token as the password',
  );
}
