import { hash } from "node:crypto";

/** Lets people and secret scanners tell what they have found. */
export const SECRET_PREFIX = "muster_";
export const SECRET_RANDOM_BYTES = 24;

export function secretOf(random: Uint8Array): string {
  return SECRET_PREFIX + Buffer.from(random).toString("hex");
}

/** A secret is random and long, so a salt or a slow hash would add nothing. */
export function hashSecret(secret: string): string {
  return hash("sha256", secret);
}
