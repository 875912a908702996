// Ports that ask for no token, called from real Unix accounts.
import { chmodSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { eventually, useMuster } from "../support/muster.js";
import { person } from "../support/people.js";
import { startDispatcher } from "../support/tf-data.js";
import { canMakeUsers, relayAs, useUnixUser } from "../support/unix-users.js";

const KEYS = "/tensorflow.CoordinationService/GetKeyValueDir";
const WORKERS = "/tensorflow.data.DispatcherService/GetWorkers";
const REFUSED = /^7 this port admits only its own user's processes/;

/** Makes one call with an empty request, and prints its status and message. */
const CALL = `const [uid, address, path] = process.argv.slice(1);
process.setuid(Number(uid));
const headers = { ":method": "POST", ":path": path, "content-type": "application/grpc" };
const report = (it) => {
  if (!it["grpc-status"]) return;
  console.log(it["grpc-status"], decodeURIComponent(it["grpc-message"] ?? ""));
  process.exit();
};
require("node:http2").connect("http://" + address).request(headers)
  .on("response", report).on("trailers", report).resume().end(Buffer.alloc(5));`;

describe.skipIf(!canMakeUsers)("a loopback port with no token", () => {
  const [ada, eve] = [useUnixUser("ada"), useUnixUser("eve")];
  const muster = useMuster();
  const node = async (script, ...args) => {
    const { stdout, stderr } = await muster.spawnProgram(process.execPath, [
      "-e",
      script,
      ...args.map(String),
    ]).exited;
    return (stdout + stderr).trim();
  };
  const call = ({ uid }, address, path = KEYS) => node(CALL, uid, address, path);
  const create = async (env, ...flags) =>
    (await muster.ok(["coordinator", "create", "--tasks", "1", ...flags], { env })).split("\n");

  test("of a coordinator admits its owner alone, also after a restart", async () => {
    const { env } = await person(muster, ada.name);
    const [, address] = await create(env);
    const [, open] = await create(env, "--any-user");
    await muster.restart();
    await eventually(async () => (await call(ada, address)) === "0");
    expect(await call(eve, address)).toMatch(REFUSED);
    expect(await call(eve, address)).toContain("--any-user");
    expect(await call(eve, open)).toBe("0");
  });

  test("of the tf.data dispatcher admits the server's account alone, over either HTTP", async () => {
    const { address } = await startDispatcher();
    const { address: open } = await startDispatcher({ args: ["--tf-data-any-user"] });
    expect(await call({ uid: 0 }, address, WORKERS)).toBe("0");
    expect(await call(eve, address, WORKERS)).toMatch(/^7 .*--tf-data-any-user/);
    expect(await call(eve, open, WORKERS)).toBe("0");
    const post = `process.setuid(${eve.uid});
      fetch("http://${address}${WORKERS}", { method: "POST", headers: { "content-type": "application/json" }, body: "{}" })
        .then(({ status }) => console.log(status))`;
    expect(await node(post)).toBe("403");
  });

  test.each(["127.0.0.1:0", "[::1]:0"])(
    "of a relay at %s admits the account that runs it",
    async (listen) => {
      const { env } = await person(muster, ada.name);
      const [id] = await create(env, "--relay-only");
      const relayWith = (...flags) =>
        relayAs(muster, ada, env, "--coordinator", id, "--listen", listen, ...flags);
      const [own, open] = await Promise.all([relayWith(), relayWith("--any-user")]);
      expect(await call(ada, own)).toBe("0");
      expect(await call(eve, own)).toMatch(REFUSED);
      expect(await call(eve, open)).toBe("0");
    },
  );

  test("of a JAX job admits the job's account, also after its agent restarts", async () => {
    chmodSync(muster.dir, 0o777);
    const { env } = await person(muster, ada.name);
    const agent = await muster.startAgent({ runAs: "" });
    const script = "echo $JAX_COORDINATOR_ADDRESS > address; sleep 600";
    await muster.ok(["run", "--detach", "--jax", "--cpu", "100m", "--", "sh", "-c", script], { env });
    const address = await eventually(() => /(\S+)\n/.exec(readFileSync(muster.path("address"), "utf8"))?.[1]);
    expect([await call(ada, address), await call(eve, address)]).toEqual([
      "0",
      expect.stringMatching(REFUSED),
    ]);
    await agent.kill();
    await muster.startAgent({ runAs: "" });
    await eventually(async () => (await call(ada, address)) === "0");
    expect(await call(eve, address)).toMatch(REFUSED);
  });

  test("is opened beyond loopback only by an address that says so", async () => {
    for (const args of [
      ["relay", "--tf-data"],
      ["coordinator", "create", "--tasks", "1"],
    ])
      expect((await muster.cli([...args, "--listen", ":5050"])).stderr).toContain(
        "or 0.0.0.0:5050 to let other machines in",
      );
    // A second address of the loopback interface stands for the server's own.
    const server = muster.spawn([
      "serve",
      "--no-auth",
      "--dir",
      muster.path("other"),
      "--listen",
      "127.0.0.2:0",
    ]);
    const address = await server.until(() => /http:\/\/(127[\d.:]+)/.exec(server.stderr)?.[1]);
    const created = await muster.cli(["coordinator", "create", "--tasks", "1", "--address", address]);
    expect(created.stdout).toMatch(/\n127\.0\.0\.1:\d+\n/);
    expect(created.stderr).toContain("muster relay --coordinator");
  });
});
