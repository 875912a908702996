import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, statSync } from "node:fs";
import { SECRET_RANDOM_BYTES, secretOf } from "../../domain/access/secret.js";
import { writeDurably } from "../support/durable-file.js";
import { adminTokenPath } from "../support/paths.js";

const GROUP_AND_OTHERS = 0o077;
const TOKEN = /^[\w.+/=-]{24,}$/;

/** The token in the server's directory, written first if there is none. It never enters the log. */
export function loadAdminToken(dir: string): string {
  const path = adminTokenPath(dir);
  if (!existsSync(path)) writeDurably(path, `${secretOf(randomBytes(SECRET_RANDOM_BYTES))}\n`);
  const remedy = "Delete it, and the next start writes a new one";
  if (statSync(path).mode & GROUP_AND_OTHERS) {
    throw new Error(`${path} is open to other users. ${remedy}, or keep it with chmod 600`);
  }
  const token = readFileSync(path, "utf8").trim();
  if (!TOKEN.test(token))
    throw new Error(`${path} does not hold one token of 24 characters or more. ${remedy}`);
  return token;
}
