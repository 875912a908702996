import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { freePort, Sandbox } from "../../support/muster.js";

const sandbox = new Sandbox();
/** Someone on another machine, who cannot see the running server's record. */
const remote = { XDG_STATE_HOME: sandbox.path("remote"), XDG_CONFIG_HOME: sandbox.path("remote") };
let port: number;

beforeAll(async () => {
  const openssl = (args: string) =>
    execFileSync("openssl", args.split(" "), { cwd: sandbox.dir, stdio: "pipe" });
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
  openssl(`${request} -subj /CN=lab -keyout ca.key -out ca.pem`);
  openssl(
    `${request} -subj /CN=head -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key ` +
      "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
  );
  port = await freePort();
  const flags = ["--listen", `127.0.0.1:${port}`, "--tls-cert", "server.pem", "--tls-key", "server.key"];
  await sandbox.spawn(["dev", ...flags]).printed("Muster is running at https://");
});
afterAll(() => sandbox.close());

test("a user signs in with the lab's authority, and runs a job with no further flag", async () => {
  const input = await sandbox.ok(["token", "create", "ada"]);
  const saved = `\ufeff# The lab\r\n${readFileSync(sandbox.path("ca.pem"), "utf8").replaceAll("\n", "\r\n")}`;
  const ca = sandbox.write("as-saved.pem", saved);
  await sandbox.ok(["login", `localhost:${port}`, "--tls-ca", ca], { env: remote, input });
  expect(await sandbox.ok(["run", "--", "echo", "over TLS"], { env: remote })).toBe("over TLS");
});

test.each([
  ["https://localhost", [], "its certificate is not trusted; see --tls-ca"],
  ["https://127.0.0.1", ["--tls-ca", "ca.pem"], "its certificate is for another name"],
  ["http://localhost", [], "this server needs TLS"],
  ["https://localhost", ["--tls-ca", "ca.key"], "ca.key does not hold certificates"],
])("%s with %j is refused with the cause", async (host, flags, cause) => {
  const env = { ...remote, XDG_CONFIG_HOME: sandbox.path("nobody") };
  const { code, stderr } = await sandbox.cli(["jobs", "--address", `${host}:${port}`, ...flags], { env });
  expect([code, stderr]).toEqual([1, expect.stringContaining(cause)]);
});
