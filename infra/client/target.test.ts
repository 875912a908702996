import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseAddress } from "./address.js";
import { announceLocalServer, findLocalServers } from "./local-server.js";
import { resolveTarget as resolve } from "./target.js";

const resolveTarget = (given, env, findServers, login = undefined) =>
  resolve(given, env, findServers, () => login);

const local = { address: "http://127.0.0.1:6000", token: "secret", pid: 1, startMs: 0 };
const tokenAt = ({ token }, address) => (typeof token === "function" ? token(address) : token);

test.each([
  ["head:7000", "https://head:7000"],
  ["http://head:7000", "http://head:7000"],
  ["localhost:7000", "http://localhost:7000"],
  ["127.0.0.1.example:80", "https://127.0.0.1.example:80"],
  ["HEAD", "https://head:50051"],
  ["[::1]", "http://[::1]:50051"],
  ["https://head/", "https://head"],
])("reads the address %s", (text, url) => expect(parseAddress(text)).toBe(url));

test.each([
  "",
  ":7000",
  "head:port",
  "head:70000",
  "ftp://head",
  "http://head/api",
  "http://me:hunter2@head",
])("refuses the address %j", (text) => {
  expect(() => parseAddress(text)).toThrow(/is not a server's address/);
  expect(() => parseAddress(text)).not.toThrow(/hunter2/);
});

test("flags come before the environment, and the environment before a local server", () => {
  const env = { MUSTER_ADDRESS: "a:1, b:2", MUSTER_TOKEN: "from-env\n" };
  expect(resolveTarget({ addresses: ["c:3"], token: "t" }, env, () => [local])).toMatchObject({
    addresses: ["https://c:3"],
    token: "t",
  });
  expect(resolveTarget({}, env, () => [local])).toMatchObject({
    addresses: ["https://a:1", "https://b:2"],
    token: "from-env",
  });
  expect(resolveTarget({}, {}, () => [local]).addresses).toEqual([local.address]);
});

test("a local server's token goes to its address alone", () => {
  const addresses = ["localhost:6000", "127.0.0.1:6001", "[::1]:6000", "head:6000"];
  const target = resolveTarget({ addresses }, {}, () => [local]);
  expect(target.addresses[0]).toBe(local.address);
  expect(target.addresses.map((address) => tokenAt(target, address))).toEqual([
    "secret",
    undefined,
    undefined,
    undefined,
  ]);
});

test("a login gives the address when no local server runs, and its token and certificates go there alone", () => {
  const login = { addresses: ["https://head:50051"], token: "saved", ca: "PEM" };
  expect(resolveTarget({}, {}, () => [], login).addresses).toEqual(login.addresses);
  expect(resolveTarget({}, {}, () => [local], login).addresses).toEqual([local.address]);
  const target = resolveTarget(
    { addresses: ["head", "http://head:50051", "https://other"] },
    {},
    () => [],
    login,
  );
  expect(
    target.addresses.map((address) => [address, tokenAt(target, address), target.trust(address).ca]),
  ).toEqual([
    ["https://head:50051", "saved", "PEM"],
    ["http://head:50051", undefined, undefined],
    ["https://other", undefined, undefined],
  ]);
});

test("a server of a past state is called only by those who name it", () => {
  const past = { ...local, kind: "past" };
  expect(resolveTarget({}, {}, () => [past]).addresses).toEqual(["http://127.0.0.1:50051"]);
  expect(
    tokenAt(
      resolveTarget({ addresses: [past.address] }, {}, () => [past]),
      past.address,
    ),
  ).toBe("secret");
  const inTheWay = { ...past, address: "http://127.0.0.1:50051" };
  expect(() => resolveTarget({}, {}, () => [inTheWay])).toThrow(/past state.*--address/);
});

test("a passing server does not take the place of a lasting one, or of a login", () => {
  const passing = { ...local, address: "http://127.0.0.1:50051", kind: "passing" };
  const login = { addresses: ["https://head:50051"], token: "saved" };
  expect(resolveTarget({}, {}, () => [passing, local]).addresses).toEqual([local.address]);
  expect(resolveTarget({}, {}, () => [passing], login).addresses).toEqual(login.addresses);
  expect(resolveTarget({}, {}, () => [{ ...local, kind: "passing" }]).addresses).toEqual([local.address]);
});

test("a server is found while its process lives, and only its user can read the record", () => {
  const state = mkdtempSync(join(tmpdir(), "muster-state-"));
  onTestFinished(() => rmSync(state, { recursive: true }));
  announceLocalServer({ address: "http://0.0.0.0:6000", token: "secret" }, state);
  expect(findLocalServers(state)).toMatchObject([{ address: local.address, token: "secret" }]);

  const path = join(
    state,
    readdirSync(state, { recursive: true }).find((name) => name.endsWith(".json")),
  );
  expect(statSync(path).mode & 0o077).toBe(0);
  const gone = spawnSync("true").pid;
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), pid: gone }));
  expect(findLocalServers(state)).toEqual([]);
});
