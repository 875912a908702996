// The certificate authority of a server that was given no certificate. Clients pin its key.

import {
  createECDH,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  hkdfSync,
  type KeyObject,
  subtle,
  type webcrypto,
} from "node:crypto";
import { existsSync, readFileSync, statSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import * as x509 from "@peculiar/x509";
import { pinOf } from "../client/trust.js";
import type { TlsIdentity } from "../rpc/port/listener.js";
import { writeDurably } from "../support/durable-file.js";
import { authorityKeyPath } from "../support/paths.js";

const DAY_MS = 86_400_000;
const AUTHORITY_DAYS = 20 * 365;
const SERVER_DAYS = 90;
const CURVE = "prime256v1";
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const GROUP_AND_OTHERS = 0o077;

export interface Authority {
  readonly pin: string;
  /** In PEM. */
  readonly key: string;
  /** A new key, and a chain for it that is valid from now. */
  issue(hosts: readonly string[]): Promise<TlsIdentity>;
}

/** Replicas share the admin token, so each makes the same key, and none has to be copied. */
function keyFrom(adminToken: string): KeyObject {
  const curve = createECDH(CURVE);
  const secret = Buffer.from(hkdfSync("sha256", adminToken, "", "muster authority", 32));
  curve.setPrivateKey(secret);
  const point = curve.getPublicKey();
  const [d, x, y] = [secret, point.subarray(1, 33), point.subarray(33)].map((n) => n.toString("base64url"));
  return createPrivateKey({ format: "jwk", key: { kty: "EC", crv: ALGORITHM.namedCurve, d, x, y } });
}

function pemOf(key: KeyObject): string {
  return key.export({ type: "pkcs8", format: "pem" }).toString();
}

/** The key is kept, so that a new admin token does not change the pin. */
function loadKey(path: string, adminToken: string): KeyObject {
  if (!existsSync(path)) writeDurably(path, pemOf(keyFrom(adminToken)));
  if (statSync(path).mode & GROUP_AND_OTHERS) throw new Error(`${path} is open to other users: chmod 600 it`);
  try {
    const key = createPrivateKey(readFileSync(path));
    if (key.asymmetricKeyDetails?.namedCurve === CURVE) return key;
  } catch {
    // OpenSSL's reason says less than the message below.
  }
  throw new Error(`${path} does not hold an authority's key. Take it from a backup or a replica`);
}

function publicPart(key: KeyObject): Buffer {
  return createPublicKey(key).export({ type: "spki", format: "der" });
}

/** It starts long ago, since a client's clock may be behind, and this machine's may be ahead for a moment. */
function validity(days: number): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date("2020-01-01"), notAfter: new Date(Date.now() + days * DAY_MS) };
}

/** Also leaves the authority's certificate and pin in `dir`, for clients. */
export async function openAuthority(dir: string, adminToken: string): Promise<Authority> {
  const key = loadKey(authorityKeyPath(dir), adminToken);
  const pin = pinOf(createPublicKey(key));
  const issuer = `CN=Muster authority ${pin.slice(-12)}`;
  const der = key.export({ type: "pkcs8", format: "der" });
  const signingKey: webcrypto.CryptoKey = await subtle.importKey("pkcs8", der, ALGORITHM, false, ["sign"]);
  const signer = { issuer, signingKey, signingAlgorithm: ALGORITHM };
  const own = await x509.X509CertificateGenerator.create({
    ...signer,
    ...validity(AUTHORITY_DAYS),
    subject: issuer,
    publicKey: publicPart(key),
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(publicPart(key)),
    ],
  });
  writeDurably(join(dir, "authority.pem"), `${own}\n`);
  writeDurably(join(dir, "authority.pin"), `${pin}\n`);

  async function issue(hosts: readonly string[]): Promise<TlsIdentity> {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: CURVE });
    const names = [...new Set(hosts)].map((value) => ({ type: isIP(value) ? "ip" : "dns", value }) as const);
    const certificate = await x509.X509CertificateGenerator.create({
      ...signer,
      ...validity(SERVER_DAYS),
      subject: "CN=Muster server",
      publicKey: publicPart(privateKey),
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        new x509.SubjectAlternativeNameExtension(names),
        await x509.AuthorityKeyIdentifierExtension.create(publicPart(key)),
      ],
    });
    return { cert: `${certificate}\n${own}\n`, key: pemOf(privateKey) };
  }
  return { pin, key: pemOf(key), issue };
}
