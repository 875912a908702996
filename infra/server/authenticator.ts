import { ADMIN, type Caller } from "../../domain/access/caller.js";
import { hashSecret, SECRET_PREFIX } from "../../domain/access/secret.js";
import { callerWith, lapseOf, tokenIdOf } from "../../domain/access/tokens.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import { HELD } from "../../domain/workflows/restore.js";
import { findToken, type StoredToken } from "../../projections/queries/tokens.js";
import type { Core } from "../engine/core.js";
import {
  type Authenticator,
  type Credentials,
  type Identity,
  readCredentials,
} from "../rpc/guards/identity.js";
import { JobCallers } from "./job-callers.js";

interface Known extends StoredToken {
  readonly caller: Caller;
  /** How far the read models reached when it was read from them. */
  readonly readAt: number;
}

const STARTING = new Refusal("unavailable", "the server is starting");
const refused = (problem: string): Refusal => new Refusal("unauthenticated", problem);
const unknown = (forwarded = false): Refusal =>
  refused(
    forwarded
      ? "the writer does not know that token, though the replica that you called does: give every replica the same DIR/admin-token"
      : "this server does not know that token",
  );

/** Identifies callers by the server's admin token and, once it has a cell, by the tokens in the log. */
export class Tokens {
  readonly #adminHash: string;
  readonly #known = new Map<string, Known>();
  #core: Core | undefined;
  #jobs: JobCallers | undefined;
  /** After a start, the read models may lack a revocation until they have been asked once in earnest. */
  #caughtUp = false;

  constructor(adminToken: string) {
    this.#adminHash = hashSecret(adminToken);
  }

  readFrom(core: Core): void {
    this.#core = core;
    this.#jobs = new JobCallers(core);
  }

  readonly authenticate: Authenticator = (authorization, forwarded) => {
    const credentials = readCredentials(authorization);
    const holder = this.#holderOf(credentials, forwarded);
    const { run } = credentials;
    if (run === undefined) return holder;
    return Promise.resolve(holder).then(
      (agent) => this.#jobs?.identify(agent, run) ?? Promise.reject(STARTING),
    );
  };

  #holderOf(
    { token: secret, user }: Credentials,
    forwarded: boolean | undefined,
  ): Identity | Promise<Identity> {
    // Hashes are compared, so the time that it takes says nothing about the token.
    const hash = hashSecret(secret);
    if (hash === this.#adminHash) return named(user, { caller: ADMIN });
    if (!secret.startsWith(SECRET_PREFIX)) throw unknown(forwarded);
    const core = this.#core;
    if (!core) throw STARTING;
    const known = this.#caughtUp ? this.#find(core, hash) : undefined;
    if (known && !lapseOf(known.token, core.engine.clock.now()))
      return named(user, this.#identify(core, known));
    // Another replica may have only just created or renewed it.
    return core
      .query(() => undefined)
      .then(() => {
        this.#caughtUp = true;
        const found = this.#find(core, hash);
        if (!found) throw unknown(forwarded);
        return named(user, this.#identify(core, found));
      });
  }

  #identify(core: Core, known: Known): Identity {
    const lapsed = (): Refusal | undefined => {
      const now = this.#find(core, known.hash);
      if (!now) return unknown();
      const lapse = lapseOf(now.token, core.engine.clock.now());
      if (lapse) return refused(`token ${now.token.id} ${lapse}`);
      // Agents are given no work meanwhile, and without them the runs that are still alive would be lost.
      if (now.isDoubted && now.caller.role !== "agent")
        return new Refusal("wrong-state", `${HELD}; until then, use the server's own admin token`);
      if (now.position === known.position) return undefined;
      return new Refusal("unavailable", `token ${now.token.id} has been changed; call again`);
    };
    const refusal = lapsed();
    if (refusal) throw refusal;
    return { caller: known.caller, lapsed };
  }

  #find({ views, projected }: Core, hash: string): Known | undefined {
    const readAt = projected.value;
    const remembered = this.#known.get(hash);
    if (remembered?.readAt === readAt) return remembered;
    const stored = findToken(views, tokenIdOf(hash));
    if (stored?.hash !== hash) return undefined;
    const known = { ...stored, readAt, caller: callerWith(stored.token) };
    this.#known.set(hash, known);
    return known;
  }
}

/** Basic credentials may leave the name out, but may not give another's. */
function named(user: string | undefined, identity: Identity): Identity {
  if (!user || user === identity.caller.user) return identity;
  throw refused(`the token is that of ${quoted(identity.caller.user)}, and came with another user's name`);
}
