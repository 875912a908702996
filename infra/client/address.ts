import { invalid, quoted } from "../../domain/refusal.js";

export const DEFAULT_ADDRESS = "http://127.0.0.1:50051";
/** Inside a job, the path of the socket on which its agent takes calls. */
export const SOCKET_VARIABLE = "MUSTER_SOCKET";

/** As `URL` spells them. */
const LOOPBACK_HOSTS = /^(localhost|127(\.\d+){3}|\[::1\])$/;

export function isOnLoopback(address: string): boolean {
  return LOOPBACK_HOSTS.test(new URL(address).hostname);
}

/**
 * The URL of a server given as `HOST:PORT`, `HOST` (port 50051), `http://…` or `https://…`.
 * With no scheme, a host beyond loopback means TLS.
 */
export function parseAddress(text: string): string {
  const address = urlOf(text, "http");
  return isOnLoopback(address) ? address : urlOf(text, "https");
}

/** The same, with this scheme if the text has none. */
export function urlOf(text: string, scheme: "http" | "https"): string {
  const bare = !text.includes("://");
  const port = bare && !/:\d+\/?$/.test(text) ? `:${new URL(DEFAULT_ADDRESS).port}` : "";
  const spelled = bare ? `${scheme}://${text.replace(/\/$/, "")}${port}` : text;
  const url = URL.canParse(spelled) ? new URL(spelled) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== `${url.origin}/`) {
    const shown = quoted(text.replace(/[^/]*@/, "…@"));
    throw invalid("", `${shown} is not a server's address: write HOST:PORT, with or without https://`);
  }
  return url.origin;
}
