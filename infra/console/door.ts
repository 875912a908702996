import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { gunzipSync } from "node:zlib";
import type { Door, HttpRequest, HttpResponse } from "../rpc/door.js";

const PAGE = "index.html";
const TYPES = new Map([
  [PAGE, "text/html; charset=utf-8"],
  ["main.js", "text/javascript; charset=utf-8"],
  ["screen.js", "text/javascript; charset=utf-8"],
  ["main.css", "text/css; charset=utf-8"],
  ["icon.svg", "image/svg+xml"],
]);

const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

interface Asset {
  readonly gzipped: Buffer;
  readonly etag: string;
}

/** A link that opens the console, signed in. A browser sends no fragment, so the token reaches no server's log. */
export function consoleLink(address: string, token: string | undefined): string {
  return `${address}/console/${token ? `#token=${token}` : ""}`;
}

/** The console's files, which hold no data. Its pages call the API with the visitor's token. */
export function consoleDoor(): Door {
  const assets = new Map<string, Asset>();

  async function load(name: string): Promise<Asset> {
    const gzipped = await readFile(new URL(`./static/${name}.gz`, import.meta.url));
    const asset = { gzipped, etag: `W/"${createHash("sha256").update(gzipped).digest("base64url")}"` };
    assets.set(name, asset);
    return asset;
  }

  async function serve({ params, requestHeader }: HttpRequest): Promise<HttpResponse> {
    // Every other path is a page, which the browser routes.
    const name = params.path && TYPES.has(params.path) ? params.path : PAGE;
    const { gzipped, etag } = assets.get(name) ?? (await load(name));
    const headers = {
      ...{
        etag,
        "cache-control": "no-cache",
        vary: "Accept-Encoding",
        "content-type": TYPES.get(name) ?? "",
      },
      ...{ "content-security-policy": POLICY, "referrer-policy": "same-origin" },
    };
    if (requestHeader.get("if-none-match") === etag) return { status: 304, headers };
    if (!requestHeader.get("accept-encoding")?.includes("gzip"))
      return { headers, body: gunzipSync(gzipped) };
    return { headers: { ...headers, "content-encoding": "gzip" }, body: gzipped };
  }

  return {
    routes: [
      {
        method: "GET",
        path: "/",
        access: "public",
        handle: () => ({ status: 302, headers: { location: "/console/" } }),
      },
      { method: "GET", path: "/console/{path=**}", access: "public", handle: serve },
    ],
  };
}
