import { isIP } from "node:net";
import { hostname } from "node:os";
import { cors } from "@connectrpc/connect";
import { quoted, Refusal } from "../../../domain/refusal.js";
import { isLoopback } from "../port/address.js";
import type { RequestHead } from "./call.js";

export interface SiteOptions {
  /** Names of this server beyond its host name, `localhost` and any IP address. `*.` stands for one label. */
  readonly allowedHosts?: readonly string[];
  /** Sites whose pages may call, each as `parseOrigin` gives it. */
  readonly allowedOrigins?: readonly string[];
  /**
   * For a port whose clients know it by names that nobody told us. No browser speaks plain-text HTTP/2,
   * so pages are still kept out.
   */
  readonly anyHostOverHttp2?: boolean;
  readonly requireTls?: boolean;
  /** Callers on loopback need no TLS even so. */
  readonly plainOnLoopback?: boolean;
}

const PREFLIGHT_MAX_AGE_S = 7200;

export const PREFLIGHT_HEADERS: Readonly<Record<string, string>> = {
  "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
  "access-control-allow-headers": [...cors.allowedHeaders, "Authorization", "X-Request-Id"].join(", "),
  "access-control-max-age": String(PREFLIGHT_MAX_AGE_S),
};

export function parseOrigin(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== `${url.origin}/` || url.host.includes("*")) {
    throw new Error(`${quoted(text)} is not one site's origin, such as https://jobs.example.org`);
  }
  return url.origin;
}

/** Keeps web pages out: those of other sites by `Origin`, and those that rebind their DNS name by `Host`. */
export class SiteGuard {
  readonly #hosts: ReadonlySet<string>;
  readonly #origins: ReadonlySet<string>;
  /** Nearly every request names the host that the last one did. */
  #lastGoodAuthority: string | undefined;

  constructor(private readonly options: SiteOptions) {
    const own = ["localhost", hostname(), hostname().replace(/\..*/, "")];
    this.#hosts = new Set([...own, ...(options.allowedHosts ?? [])].map((host) => host.toLowerCase()));
    this.#origins = new Set(options.allowedOrigins);
  }

  check({ headers, isHttp2, encrypted, remoteAddress }: RequestHead): void {
    const { requireTls, plainOnLoopback } = this.options;
    if (requireTls && !encrypted && !(plainOnLoopback && isLoopback(remoteAddress))) {
      throw new Refusal(
        "denied",
        "this server needs TLS: give its address with https://, or start it with --no-tls",
      );
    }
    const authority = String(headers[":authority"] ?? headers.host ?? "");
    if (!(isHttp2 && this.options.anyHostOverHttp2)) this.#checkHost(authority);
    const { origin } = headers;
    if (origin === undefined || this.#origins.has(origin)) return;
    // Either scheme, since a proxy in front may have taken the TLS off.
    if (origin.replace(/^https?:\/\//, "") === authority.toLowerCase()) return;
    throw new Refusal("denied", `pages from ${quoted(origin)} may not call this server; see --allow-origin`);
  }

  /** What lets an admitted site's page read the response. */
  corsHeaders(origin: string | undefined): Record<string, string> {
    if (this.#origins.size === 0) return {};
    if (origin === undefined || !this.#origins.has(origin)) return { vary: "Origin" };
    return {
      vary: "Origin",
      "access-control-allow-origin": origin,
      "access-control-expose-headers": [...cors.exposedHeaders, "X-Request-Id"].join(", "),
    };
  }

  #checkHost(authority: string): void {
    if (authority === this.#lastGoodAuthority) return;
    const [, bracketed, plain] = /^(?:\[(.+)\]|([\w.-]+?)\.?)(?::\d{1,5})?$/.exec(authority) ?? [];
    const host = (bracketed ?? plain ?? "").toLowerCase();
    if (!isIP(host) && !this.#hosts.has(host) && !this.#hosts.has(host.replace(/^[^.]+/, "*"))) {
      throw new Refusal("denied", `this server does not answer to ${quoted(authority)}; see --allow-host`);
    }
    this.#lastGoodAuthority = authority;
  }
}
