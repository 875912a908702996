import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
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

function attempt<T>(problem: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new Error(`${problem} (${code ?? message})`, { cause: error });
  }
}
