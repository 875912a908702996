import { invalid, quoted } from "../../domain/refusal.js";

export const DEFAULT_ADDRESS = "http://127.0.0.1:50051";

/** The URL of a server given as `HOST:PORT`, `HOST` (port 50051), `http://…` or `https://…`. */
export function parseAddress(text: string): string {
  const bare = !text.includes("://");
  const port = bare && !/:\d+\/?$/.test(text) ? `:${new URL(DEFAULT_ADDRESS).port}` : "";
  const spelled = bare ? `http://${text.replace(/\/$/, "")}${port}` : text;
  const url = URL.canParse(spelled) ? new URL(spelled) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== `${url.origin}/`) {
    const shown = quoted(text.replace(/[^/]*@/, "…@"));
    throw invalid("", `${shown} is not a server's address: write HOST:PORT, or https://HOST:PORT for TLS`);
  }
  return url.origin;
}
