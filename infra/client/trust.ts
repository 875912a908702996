import { hash, type KeyObject, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { type ConnectionOptions, connect } from "node:tls";
import { invalid, quoted } from "../../domain/refusal.js";

/** How to tell that a server is the right one. With neither part, by the system's certificates. */
export interface Trust {
  /** PEM certificates to trust in place of the system's. */
  readonly ca?: string | Buffer | undefined;
  /** Names a key in the server's chain, which is then trusted alone, whatever the server is called. */
  readonly pin?: string | undefined;
}

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** The certificates in a PEM or DER file, as PEM, and nothing else that it holds, such as a key. */
export function readCertificates(path: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (error) {
    throw new Error(`cannot read the certificates in ${path} (${(error as NodeJS.ErrnoException).code})`);
  }
  try {
    const blocks = bytes.toString().match(CERTIFICATE) ?? [bytes];
    return blocks.map((block) => new X509Certificate(block).toString()).join("");
  } catch {
    throw new Error(`${path} does not hold certificates, in PEM or DER form`);
  }
}

export function pinOf(publicKey: KeyObject): string {
  return `sha256:${hash("sha256", publicKey.export({ type: "spki", format: "der" }))}`;
}

export function parsePin(text: string): string {
  const pin = text.trim().toLowerCase();
  if (/^sha256:[0-9a-f]{64}$/.test(pin)) return pin;
  throw invalid("", `${quoted(text)} is not a pin: "muster token create" prints sha256: and 64 digits`);
}

/**
 * Asks the server for its chain, and sends nothing else. Anyone can show a copy of the pinned certificate,
 * so the options that this gives have OpenSSL check that the server's own was signed by it.
 */
export async function optionsForPin(
  address: string,
  pin: string,
  signal: AbortSignal,
): Promise<ConnectionOptions> {
  const { hostname, port } = new URL(address);
  const host = hostname.replace(/^\[|\]$/g, "");
  const servername = isIP(host) ? undefined : host;
  const socket = connect({ host, port: Number(port || 443), servername, rejectUnauthorized: false });
  try {
    await once(socket, "secureConnect", { signal });
    const own = socket.getPeerCertificate(true);
    const chain = [own, own.issuerCertificate].flatMap((each) =>
      each?.raw ? new X509Certificate(each.raw) : [],
    );
    const pinned = chain.find(({ publicKey }) => pinOf(publicKey) === pin);
    if (!pinned) throw new Error("its certificate is not from the pinned authority; see --tls-pin");
    return { ca: pinned.toString(), allowPartialTrustChain: true, checkServerIdentity: () => undefined };
  } finally {
    socket.destroy();
  }
}
