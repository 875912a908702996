// What is true while an agent or a server is away, and under the lab guide's agent.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { UsageService } from "../../../gen/muster/v1/usage_service_pb.js";
import { eventually, ROOT, useMuster } from "../../support/muster.js";

const AWAY_MS = 4000;
const muster = useMuster();

test("a job that ends while its agent is stopped, frozen or has no server is dated by its end", async () => {
  let agent = await muster.startAgent();
  let ranMs = 0;
  const absences = {
    killed: [() => agent.kill(), async () => (agent = await muster.startAgent())],
    frozen: [() => process.kill(agent.pid, "SIGSTOP"), () => process.kill(agent.pid, "SIGCONT")],
    alone: [() => muster.server.kill(), () => muster.start()],
  };
  for (const [name, [leave, comeBack]] of Object.entries(absences)) {
    const [gate, done] = [muster.path(`${name}.gate`), muster.path(`${name}.done`)];
    const id = await muster.submit(`until [ -e ${gate} ]; do sleep 0.1; done; touch ${done}`);
    await muster.untilState(id, JobState.RUNNING);
    await leave();
    const releasedMs = Date.now();
    muster.write(`${name}.gate`, "");
    await eventually(() => existsSync(done));
    await sleep(AWAY_MS);
    const backMs = Date.now();
    await comeBack();
    const { endTime, runs } = await muster.untilState(id, JobState.SUCCEEDED);
    expect(timestampMs(endTime), name).toBeGreaterThan(releasedMs - 100);
    expect(timestampMs(endTime), name).toBeLessThan(backMs);
    ranMs += timestampMs(endTime) - timestampMs(runs[0].leaseTime);
  }
  const { rows } = await muster.client(UsageService).getUsage({});
  expect(rows[0].resourceHours.cpu * 3_600_000).toBeCloseTo(0.1 * ranMs, 0);
  await agent.stop();
});

test.skipIf(process.getuid?.() !== 0)("the systemd unit's agent runs no admin's job as root", async () => {
  const unit = readFileSync(join(ROOT, "deploy/systemd/muster-agent.service"), "utf8");
  const [, runAs = ""] = /^ExecStart=.* --run-as (\S+)/m.exec(unit) ?? [];
  const agent = await muster.startAgent({ node: "lab", runAs });
  const { failure } = await muster.untilEnded(await muster.submit("id -u"));
  expect(failure.message).toContain('no Unix account "admin"');
  await agent.stop();
});

test("whoever takes a loopback server's port gets no token from those who ran its printed lines", async () => {
  const [ada, node] = await Promise.all([
    muster.cli(["token", "create", "ada"]),
    muster.cli(["token", "create", "gpu-1", "--role", "agent", "--cluster", "lab"]),
  ]);
  const lineIn = ({ stderr }) => /^ {2}muster (.*)$/m.exec(stderr)[1].split(" ");
  const env = { XDG_STATE_HOME: muster.path("ada"), XDG_CONFIG_HOME: muster.path("ada"), MUSTER_ADDRESS: "" };
  expect(await muster.cli(lineIn(ada), { env, input: ada.stdout })).toMatchObject({ code: 0 });
  expect(await muster.cli(["jobs"], { env })).toMatchObject({ code: 0 });
  const agent = muster.spawn(lineIn(node), { env: { ...env, MUSTER_TOKEN: node.stdout } });
  await agent.printed("connected to the server");
  await muster.server.stop();

  const greetings = [];
  const other = createServer((socket) =>
    socket
      .on("error", () => {})
      .once("data", (data) => {
        greetings.push(data[0]);
        socket.destroy();
      }),
  );
  onTestFinished(() => void other.close());
  await once(other.listen(muster.port, "127.0.0.1"), "listening");
  await eventually(() => greetings.length > 0);
  await agent.stop();
  const fromAgent = greetings.length;
  expect(await muster.cli(["jobs"], { env })).toMatchObject({ code: 1 });
  expect(greetings.length).toBeGreaterThan(fromAgent);
  const TLS_HANDSHAKE = 0x16;
  expect(new Set(greetings)).toEqual(new Set([TLS_HANDSHAKE]));
});
