import { mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeDurably } from "../support/durable-file.js";
import { configDir } from "../support/paths.js";
import { parseAddress } from "./address.js";

/** What `muster login` saved. The token and the certificates are for these addresses alone. */
export interface Login {
  readonly addresses: readonly string[];
  /** Empty for a server that asks for none. */
  readonly token: string;
  /** PEM certificates to trust in place of the system's. */
  readonly ca?: string | undefined;
  readonly pin?: string | undefined;
}

const GROUP_AND_OTHERS = 0o077;

export function loginPath(): string {
  return join(configDir(), "login.json");
}

function parseLogin(text: string): Login | undefined {
  try {
    const { addresses, token, ca, pin } = JSON.parse(text.replace(/^\ufeff/, ""));
    const isWhole =
      addresses.length > 0 && [token, ca ?? "", pin ?? ""].every((each) => typeof each === "string");
    return isWhole ? { addresses: addresses.map(parseAddress), token, ca, pin } : undefined;
  } catch {
    // The parser's message would quote the file, token and all.
    return undefined;
  }
}

export function readLogin(path = loginPath()): Login | undefined {
  let text: string;
  try {
    text = readFileSync(path, "utf8");
  } catch {
    // A service account may have no home, or one that it cannot enter.
    return undefined;
  }
  if (statSync(path).mode & GROUP_AND_OTHERS) {
    throw new Error(`${path} holds a token and is open to other users: chmod 600 it, or run "muster logout"`);
  }
  const login = parseLogin(text);
  if (!login) throw new Error(`${path} is damaged: run "muster login" again`);
  return login;
}

export function saveLogin(login: Login, path = loginPath()): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeDurably(path, `${JSON.stringify(login, undefined, 2)}\n`);
}

/** Returns whether there was one. */
export function forgetLogin(path = loginPath()): boolean {
  const existed = statSync(path, { throwIfNoEntry: false }) !== undefined;
  rmSync(path, { force: true });
  return existed;
}
