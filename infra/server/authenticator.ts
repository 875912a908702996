import { ADMIN } from "../../domain/access/caller.js";
import { hashSecret } from "../../domain/access/secret.js";
import { Refusal } from "../../domain/refusal.js";
import { type Authenticator, readCredentials } from "../rpc/guards/identity.js";

export function tokenAuthenticator(adminToken: string): Authenticator {
  const adminHash = hashSecret(adminToken);
  const admin = { caller: ADMIN };
  return (authorization) => {
    // Hashes are compared, so the time that it takes says nothing about the token.
    if (hashSecret(readCredentials(authorization).token) === adminHash) return admin;
    throw new Refusal("unauthenticated", "this server does not know that token");
  };
}
