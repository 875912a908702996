// A server and three agents, each in a network namespace of its own, whose cables are pulled.

import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { isAlive } from "../../infra/agent/testing/bench.js";
import { eventually, MUSTER, type Process, Sandbox } from "../support/muster.js";
import { MAKE_SWITCH, plugIn } from "../support/networks.js";

const LEASE_SECONDS = 8;
const HEAD = "192.0.2.1:50051";
const NODES = ["a", "b", "c"];

describe.skipIf(process.platform !== "linux" || process.getuid?.() !== 0)("with the network cut", () => {
  const box = new Sandbox();
  const agents: Record<string, Process> = {};
  let hub: Process;
  const inside = (network: Process, words: string[]) =>
    box.spawnProgram("nsenter", ["-n", "-t", String(network.pid), ...words]);
  const cli = (...args: string[]) => inside(hub, [process.execPath, MUSTER, ...args]).exited;

  async function ok(...args: string[]) {
    const outcome = await cli(...args);
    expect(outcome, args.join(" ")).toMatchObject({ code: 0 });
    return outcome.stdout.trim();
  }

  async function shell(network: Process, script: string) {
    expect(await inside(network, ["sh", "-ec", script]).exited).toMatchObject({ code: 0, stderr: "" });
  }

  async function newNetwork() {
    const network = box.spawnProgram("unshare", [
      "--net",
      "sh",
      "-c",
      "ip link set lo up && echo up && exec sleep 3600",
    ]);
    await network.printed("up");
    return network;
  }

  const cables = (state: "up" | "down", nodes: string[]) =>
    shell(hub, nodes.map((node) => `ip link set to-${node} ${state}`).join("\n"));
  const jobOf = async (id: string) => JSON.parse(await ok("jobs", id, "--json"));
  const onlyOn = (nodes: string[]) =>
    Promise.all(
      NODES.map((node) =>
        nodes.includes(node) ? ok("node", "undrain", node) : ok("node", "drain", "--no-wait", node),
      ),
    );

  /** A job that notes the pid of each of its runs, and exits with `code` once it is released. */
  async function gated(name: string, flags: string[] = [], code = 0) {
    const script = `echo $$ >>${name}.runs; until [ -e ${name}.gate ]; do sleep 0.2; done; exit ${code}`;
    const id = await ok("run", "--detach", "--cpu", "100m", ...flags, "--", "sh", "-c", script);
    const file = box.path(`${name}.runs`);
    const pids = () => (existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : []);
    await eventually(() => pids().length > 0);
    return { id, pids, release: () => box.write(`${name}.gate`, "") };
  }

  beforeAll(async () => {
    hub = await newNetwork();
    await shell(hub, MAKE_SWITCH);
    const flags = ["--dir", "server", "--listen", HEAD, "--no-tls", "--lease-timeout", `${LEASE_SECONDS}s`];
    await inside(hub, [process.execPath, MUSTER, "serve", ...flags]).printed('"listening"');
    box.env.MUSTER_ADDRESS = `http://${HEAD}`;
    box.env.MUSTER_TOKEN = readFileSync(box.path("server/admin-token"), "utf8").trim();
    await Promise.all(
      NODES.map(async (node, index) => {
        const network = await newNetwork();
        await shell(hub, plugIn(`to-${node}`, network.pid, index + 2));
        agents[node] = inside(network, [
          process.execPath,
          MUSTER,
          "agent",
          "--dir",
          node,
          "--node",
          node,
          "--cpu",
          "4",
        ]);
        await agents[node].printed("connected to the server");
      }),
    );
  });
  afterAll(() => box.close());

  test("from the server, no job is given up, not even one that may run twice", async () => {
    const jobs = await Promise.all(
      NODES.map((node) =>
        gated(`healthy-${node}`, ["--requeue", "--selector", `kubernetes.io/hostname=${node}`]),
      ),
    );
    await cables("down", NODES);
    await sleep(1_500 * LEASE_SECONDS);
    expect((await ok("jobs")).match(/out-of-contact/g)).toHaveLength(3);
    await cables("up", NODES);
    await eventually(async () => (await ok("node", "list")).match(/ ready /g)?.length === 3);
    for (const job of jobs) job.release();
    await ok("wait", ...jobs.map(({ id }) => id));
    expect(jobs.map((job) => job.pids().length)).toEqual([1, 1, 1]);
  });

  test("from one agent, only a job that allows it starts again, and the rest get their true results", async () => {
    await onlyOn(["a"]);
    const [finishing, lasting, unwanted, retried] = await Promise.all([
      gated("finishing", [], 7),
      gated("lasting"),
      gated("unwanted"),
      gated("retried", ["--retries", "1"]),
    ]);
    await onlyOn(NODES);
    const waiting = inside(hub, [process.execPath, MUSTER, "wait", lasting.id]);
    await cables("down", ["a"]);
    finishing.release();
    await ok("cancel", unwanted.id);
    await waiting.printed("is out of contact on a");
    await eventually(() => retried.pids().length === 2);
    expect(await ok("explain", lasting.id)).toMatch(/out of contact on local\/a.*muster requeue/s);
    expect((await cli("wait", unwanted.id)).stdout).toContain("cancelled by admin");
    expect((await cli("retry", unwanted.id)).stderr).toContain("may still be running on node a");

    await cables("up", ["a"]);
    await eventually(() => !isAlive(retried.pids()[0]) && !isAlive(unwanted.pids()[0]));
    for (const job of [lasting, retried]) job.release();
    expect((await waiting.exited).code).toBe(0);
    await ok("wait", retried.id);
    expect(await jobOf(finishing.id)).toMatchObject({ state: "JOB_STATE_FAILED", exitCode: 7 });
    expect([finishing, lasting, retried].map((job) => job.pids().length)).toEqual([1, 1, 2]);
  });

  test("or an agent stopped, requeue and node remove each give its runs up", async () => {
    await onlyOn(["b"]);
    const [first, second] = await Promise.all([gated("first"), gated("second")]);
    await onlyOn(NODES);
    expect((await cli("node", "remove", "b")).stderr).toContain("is in contact");
    agents.b.signal("SIGSTOP");
    await eventually(async () => (await jobOf(first.id)).runs[0].pods[0].outOfContact);
    await ok("requeue", first.id);
    await eventually(() => first.pids().length === 2);
    expect(second.pids()).toHaveLength(1);
    await ok("node", "remove", "b");
    await eventually(() => second.pids().length === 2);

    agents.b.signal("SIGCONT");
    await eventually(() => !isAlive(first.pids()[0]) && !isAlive(second.pids()[0]));
    for (const job of [first, second]) job.release();
    await ok("wait", first.id, second.id);
  });
});
