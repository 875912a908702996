import { cpSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { freePorts } from "../../support/free-ports.js";
import { freshTopic, kafkaAvailable, kafkaBrokers } from "../../support/kafka.js";
import { MUSTER, type Process, Sandbox } from "../../support/muster.js";

/** The arguments of the command that `token create` printed. */
const lineIn = (stderr: string) => /^ {2}muster (.*)$/m.exec(stderr)[1].split(" ");
/** Someone on another machine, who cannot see the running server's record. */
const elsewhere = (box: Sandbox, name: string) => ({
  XDG_STATE_HOME: box.path(name),
  XDG_CONFIG_HOME: box.path(name),
});

describe.skipIf(process.platform !== "linux" || process.getuid?.() !== 0)("a server beyond loopback", () => {
  const HEAD = "192.0.2.1:50051";
  const box = new Sandbox();
  let network: Process;
  const muster = (args: string[], options = {}) =>
    box.spawnProgram(
      "nsenter",
      ["-n", "-t", String(network.pid), process.execPath, MUSTER, ...args],
      options,
    );

  async function serve(...args: string[]) {
    const server = muster(["serve", "--listen", "0.0.0.0:50051", "--advertise", HEAD, ...args]);
    onTestFinished(async () => void (await server.stop()));
    await server.printed('"listening"');
    return server;
  }

  beforeAll(async () => {
    const script = "ip link set lo up && ip address add 192.0.2.1/32 dev lo && echo up && exec sleep 3600";
    network = box.spawnProgram("unshare", ["--net", "sh", "-c", script]);
    await network.printed("up");
  });
  afterAll(() => box.close());

  test("speaks TLS to those who run the lines that it prints, also once restored from a backup", async () => {
    const server = await serve("--dir", "server");
    const [sam, node] = await Promise.all([
      muster(["token", "create", "sam", "--role", "admin"]).exited,
      muster(["token", "create", "gpu-1", "--role", "agent", "--cluster", "lab"]).exited,
    ]);
    const pin = readFileSync(box.path("server/authority.pin"), "utf8").trim();
    expect(lineIn(sam.stderr)).toEqual(["login", `https://${HEAD}`, "--tls-pin", pin]);
    expect(sam.stderr).not.toContain(sam.stdout.trim());
    const env = elsewhere(box, "sam");
    expect(await muster(lineIn(sam.stderr), { env, input: sam.stdout }).exited).toMatchObject({ code: 0 });
    muster(lineIn(node.stderr), { env: { ...elsewhere(box, "node"), MUSTER_TOKEN: node.stdout } });
    const run = () => muster(["run", "--", "echo", "over TLS"], { env }).exited;
    expect(await run()).toMatchObject({ code: 0, stdout: "over TLS\n" });

    const stranger = { ...elsewhere(box, "stranger"), MUSTER_TOKEN: sam.stdout };
    const answers = await Promise.all(
      [
        [HEAD],
        [`http://${HEAD}`],
        [HEAD, "--tls-pin", `sha256:${"0".repeat(64)}`],
        [HEAD, "--tls-pin", "abc"],
        [HEAD, "--tls-ca", "server/authority.pem"],
        ["127.0.0.1:50051"],
      ].map(
        async (flags) => (await muster(["jobs", "--address", ...flags], { env: stranger }).exited).stderr,
      ),
    );
    expect(answers).toEqual([
      expect.stringContaining("its certificate is not trusted"),
      expect.stringMatching(/needs TLS.*--no-tls/),
      expect.stringContaining("not from the pinned authority"),
      expect.stringContaining("is not a pin"),
      "",
      "",
    ]);

    expect(await muster(["backup", "copy"], { env }).exited).toMatchObject({ code: 0 });
    await server.stop();
    await serve("--dir", "copy");
    await muster(["cell", "resume", "--yes"]).exited;
    expect(await run()).toMatchObject({ code: 0, stdout: "over TLS\n" });
    await muster(["backup", "--dir", "copy", "offline"]).exited;
    expect(readFileSync(box.path("offline/authority.key"))).toEqual(
      readFileSync(box.path("server/authority.key")),
    );
  });

  test("speaks plain text only if both ends ask for it", async () => {
    await serve("--dir", "plain", "--no-tls");
    const ada = await muster(["token", "create", "ada"]).exited;
    expect(lineIn(ada.stderr)).toEqual(["login", `http://${HEAD}`]);
    const asAda = { env: elsewhere(box, "ada"), input: ada.stdout };
    expect((await muster(["login", HEAD], asAda).exited).stderr).toMatch(/does not speak TLS.*http:\/\//);
    expect(await muster(lineIn(ada.stderr), asAda).exited).toMatchObject({ code: 0 });
  });
});

test.skipIf(!kafkaAvailable)(
  "replicas that share an admin token share an authority, and forward over TLS",
  async () => {
    const box = new Sandbox();
    onTestFinished(() => box.close());
    const log = ["--kafka", await kafkaBrokers(), "--topic", freshTopic()];
    const addresses = (await freePorts(2)).map((port) => `127.0.0.1:${port}`);
    for (const [index, address] of addresses.entries()) {
      if (index > 0) cpSync(box.path("0/admin-token"), box.path("1/admin-token"));
      const flags = ["--listen", address.replace("127.0.0.1", ""), "--advertise", address];
      await box.spawn(["serve", "--dir", String(index), ...log, ...flags]).printed('"listening"');
    }
    const env = {
      ...elsewhere(box, "admin"),
      MUSTER_TOKEN: readFileSync(box.path("0/admin-token"), "utf8"),
      MUSTER_TLS_PIN: readFileSync(box.path("0/authority.pin"), "utf8"),
    };
    const { stderr } = await box.cli(["token", "create", "ada", "--address", addresses[1]], { env });
    expect(lineIn(stderr)).toEqual([
      "login",
      `https://${addresses[0]}`,
      "--tls-pin",
      env.MUSTER_TLS_PIN.trim(),
    ]);
  },
);
