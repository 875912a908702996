import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

function xdgDir(variable: string, fallback: string): string {
  const base = process.env[variable];
  // The XDG specification says to ignore a relative path.
  return join(base && isAbsolute(base) ? base : join(homedir(), fallback), "muster");
}

export function stateDir(): string {
  return xdgDir("XDG_STATE_HOME", ".local/state");
}

export function configDir(): string {
  return xdgDir("XDG_CONFIG_HOME", ".config");
}

export function cacheDir(): string {
  return xdgDir("XDG_CACHE_HOME", ".cache");
}

export function defaultServerDir(): string {
  return join(stateDir(), "server");
}

export function defaultAgentDir(): string {
  return join(stateDir(), "agent");
}

export function adminTokenPath(serverDir: string): string {
  return join(serverDir, "admin-token");
}

export function authorityKeyPath(serverDir: string): string {
  return join(serverDir, "authority.key");
}
