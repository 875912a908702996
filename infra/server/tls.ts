import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { hostname, networkInterfaces } from "node:os";
import { type ConnectionOptions, createSecureContext, rootCertificates } from "node:tls";
import { pinOf, readCertificates } from "../client/trust.js";
import type { TlsIdentity } from "../rpc/port/listener.js";
import type { Logger } from "../support/logger.js";
import type { Authority } from "./authority.js";

/** Often, since a new certificate also takes in the addresses that the machine has gained. */
const RENEW_EVERY_MS = 3_600_000;

export interface TlsFiles {
  readonly certPath: string;
  readonly keyPath: string;
}

export interface Certificate extends TlsIdentity {
  /** The host names that it adds to those that the server answers to. */
  readonly names: readonly string[];
  /** By which a client knows this server, whatever name it uses. */
  readonly pin: string;
  /** Only for one from the server's own authority. */
  readonly authority?: Authority;
  readonly renew?: () => Promise<TlsIdentity>;
}

export function loadCertificate({ certPath, keyPath }: TlsFiles, logger: Logger): Certificate {
  const cert = attempt(`cannot read the certificate ${certPath}`, () => readFileSync(certPath, "utf8"));
  const key = attempt(`cannot read the key ${keyPath}`, () => readFileSync(keyPath, "utf8"));
  const parsed = attempt(`${certPath} is not a PEM certificate`, () => new X509Certificate(cert));
  attempt(`${keyPath} is not the unencrypted PEM key of ${certPath}`, () =>
    createSecureContext({ cert, key }),
  );
  if (Date.parse(parsed.validTo) < Date.now()) logger.warn("the TLS certificate has expired");
  const names = (parsed.subjectAltName ?? "")
    .split(", ")
    .flatMap((name) => /^DNS:(.+)/.exec(name)?.[1] ?? []);
  return { cert, key, names, pin: pinOf(parsed.publicKey) };
}

function ownHosts(): string[] {
  const addresses = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  return [
    hostname(),
    hostname().replace(/\..*/, ""),
    "localhost",
    ...addresses.map(({ address }) => address),
  ];
}

/** A certificate from the server's own authority, for these hosts and for this machine. */
export async function makeCertificate(
  dir: string,
  adminToken: string,
  hosts: readonly string[],
): Promise<Certificate> {
  // The library is slow to load, and a server on loopback has no use for it.
  const authority = await (await import("./authority.js")).openAuthority(dir, adminToken);
  const renew = (): Promise<TlsIdentity> => authority.issue([...hosts, ...ownHosts()]);
  return { ...(await renew()), names: [], pin: authority.pin, authority, renew };
}

/** Returns a function that stops it. */
export function keepRenewed(
  renew: () => Promise<TlsIdentity>,
  use: (identity: TlsIdentity) => void,
  logger: Logger,
): () => void {
  const timer = setInterval(() => {
    renew()
      .then(use)
      .catch((err) => logger.error({ err }, "could not renew the TLS certificate"));
  }, RENEW_EVERY_MS);
  return () => clearInterval(timer);
}

/** How a server checks the writer: by its own chain, and by the authorities in a file or else the system's. */
export function trustInPeers(ownChain: string | undefined, caPath: string | undefined): ConnectionOptions {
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
