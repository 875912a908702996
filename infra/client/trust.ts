import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ConnectionOptions } from "node:tls";

/** How to tell that a server is the right one. With neither part, by the system's certificates. */
export interface Trust {
  /** PEM certificates to trust in place of the system's. */
  readonly ca?: string | Buffer | undefined;
  /** The server's own PEM certificate, which is then accepted whoever signed it and whatever its names. */
  readonly pinned?: string | undefined;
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

export function tlsOptionsOf({ ca, pinned }: Trust = {}): ConnectionOptions {
  if (!pinned) return { ca };
  const { fingerprint256 } = new X509Certificate(pinned);
  return {
    ca: pinned,
    allowPartialTrustChain: true,
    checkServerIdentity: (_host, shown) =>
      shown.fingerprint256 === fingerprint256 ? undefined : new Error("it has another certificate"),
  };
}
