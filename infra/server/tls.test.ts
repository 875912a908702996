import { X509Certificate } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect as dial } from "node:tls";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { ANONYMOUS } from "../../domain/access/caller.js";
import { Health } from "../../gen/grpc/health/v1/health_pb.js";
import { connect } from "../client/connection.js";
import { everyoneIs } from "../rpc/guards/identity.js";
import { openPort } from "../rpc/port/port.js";
import { createLogger } from "../support/logger.js";
import { keepRenewed, makeCertificate } from "./tls.js";

const logger = createLogger({ level: "error" });
afterEach(() => void vi.useRealTimers());

function newDir() {
  const dir = mkdtempSync(join(tmpdir(), "muster-tls-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

async function serving(tls) {
  const port = await openPort({
    listen: { host: "127.0.0.1", port: 0 },
    logger,
    tls,
    authenticate: everyoneIs(ANONYMOUS),
  });
  onTestFinished(() => port.close());
  return port;
}

function check({ address }, trust) {
  const connection = connect({ addresses: [address], trust: () => trust });
  return connection
    .client(Health)
    .check({})
    .finally(() => connection.close());
}

function shownAt({ port }): Promise<X509Certificate> {
  return new Promise((resolve) => {
    const socket = dial({ host: "127.0.0.1", port, rejectUnauthorized: false }, () => {
      resolve(socket.getPeerX509Certificate());
      socket.destroy();
    });
  });
}

test("the pin follows the first admin token, and outlives it", async () => {
  const dir = newDir();
  const { pin } = await makeCertificate(dir, "first", []);
  expect((await makeCertificate(newDir(), "first", [])).pin).toBe(pin);
  expect((await makeCertificate(dir, "second", [])).pin).toBe(pin);
  expect((await makeCertificate(newDir(), "second", [])).pin).not.toBe(pin);
  writeFileSync(join(dir, "authority.key"), "");
  await expect(makeCertificate(dir, "first", [])).rejects.toThrow(/does not hold an authority's key/);
});

test("a chain that only includes the pinned certificate is not trusted", async () => {
  const dir = newDir();
  const [ours, other] = [
    await makeCertificate(dir, "ours", []),
    await makeCertificate(newDir(), "other", []),
  ];
  const cert = new X509Certificate(other.cert) + readFileSync(join(dir, "authority.pem"), "utf8");
  await expect(check(await serving({ cert, key: other.key }), { pin: ours.pin })).rejects.toThrow(
    /its certificate is not/,
  );
});

test("a running port gets new certificates, which the same pin and authority vouch for", async () => {
  const dir = newDir();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 100 * 86_400_000 });
  const old = await makeCertificate(dir, "token", ["head.lab", "::1"]);
  vi.useRealTimers();
  const port = await serving(old);
  await expect(check(port, { pin: old.pin })).rejects.toThrow(/expired/);

  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  const stop = keepRenewed(old.renew, port.renew, logger);
  vi.advanceTimersToNextTimer();
  stop();
  vi.useRealTimers();
  await expect
    .poll(async () => Date.parse((await shownAt(port)).validTo), { timeout: 20_000 })
    .toBeGreaterThan(Date.now());
  const shown = await shownAt(port);
  expect([shown.checkHost("head.lab"), shown.checkIP("::1")]).toEqual(["head.lab", "::1"]);
  await check(port, { pin: old.pin });
  await check(port, { ca: readFileSync(join(dir, "authority.pem")) });
});
