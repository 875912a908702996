import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { type ConnectionOptions, createSecureContext, rootCertificates } from "node:tls";
import { readCertificates } from "../client/trust.js";
import type { TlsIdentity } from "../rpc/port/listener.js";

export interface TlsFiles {
  readonly certPath: string;
  readonly keyPath: string;
}

export interface Certificate extends TlsIdentity {
  /** The host names that it is for. */
  readonly names: readonly string[];
  readonly expiresAtMs: number;
}

export function loadCertificate({ certPath, keyPath }: TlsFiles): Certificate {
  const cert = attempt(`cannot read the certificate ${certPath}`, () => readFileSync(certPath, "utf8"));
  const key = attempt(`cannot read the key ${keyPath}`, () => readFileSync(keyPath, "utf8"));
  const parsed = attempt(`${certPath} is not a PEM certificate`, () => new X509Certificate(cert));
  attempt(`${keyPath} is not the unencrypted PEM key of ${certPath}`, () =>
    createSecureContext({ cert, key }),
  );
  const names = (parsed.subjectAltName ?? "")
    .split(", ")
    .flatMap((name) => /^DNS:(.+)/.exec(name)?.[1] ?? []);
  return { cert, key, names, expiresAtMs: Date.parse(parsed.validTo) };
}

/** How a server checks the writer: by its own chain, and by the authorities in a file or else the system's. */
export function trustInPeers(
  ownChain: string | Buffer | undefined,
  caPath: string | undefined,
): ConnectionOptions {
  const authorities = caPath ? [readCertificates(caPath)] : rootCertificates;
  return { ca: [...authorities, ...(ownChain ? [ownChain] : [])], allowPartialTrustChain: true };
}

function attempt<T>(problem: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new Error(`${problem} (${code ?? message})`, { cause: error });
  }
}
