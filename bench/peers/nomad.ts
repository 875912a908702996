import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { freePorts } from "../../test/support/free-ports.js";
import type { Bench } from "../harness/bench.js";
import { timed, untilQuiet, verify } from "../harness/figures.js";
import { drive, type Load } from "../harness/load.js";
import { condaProgram, execute } from "../harness/programs.js";

const SLOT_MHZ = 100;
const POLL_PAUSE_MS = 50;
const PATIENCE_MS = 300_000;

export interface Nomad {
  /** Jobs a second. */
  submit(load: Load): Promise<number>;
  /** Milliseconds from the first submit until every job is complete. */
  run(load: Load): Promise<number>;
}

interface Listed {
  readonly JobSummary: { Summary: { main: { Complete: number; Failed: number } } };
}

/** Nothing here may probe a cloud's metadata, look for updates or join anything. */
function configuration(dir: string, [http, rpc, serf]: number[], slots: number): string {
  return `
    data_dir = "${dir}"
    bind_addr = "127.0.0.1"
    log_level = "ERROR"
    disable_update_check = true
    ports { http = ${http}, rpc = ${rpc}, serf = ${serf} }
    advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }
    limits { http_max_conns_per_client = 0 }
    consul { auto_advertise = false, server_auto_join = false, client_auto_join = false }
    server { enabled = true, bootstrap_expect = 1 }
    client {
      enabled = ${slots > 0}
      servers = ["127.0.0.1:${rpc}"]
      network_interface = "lo"
      cpu_total_compute = ${slots * SLOT_MHZ}
      gc_max_allocs = 100000
      gc_disk_usage_threshold = 100
      options = {
        "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
        "driver.allowlist" = "raw_exec"
      }
    }
    plugin "raw_exec" { config { enabled = true } }`;
}

function job(id: string): string {
  const Resources = { CPU: SLOT_MHZ, MemoryMB: 32 };
  const LogConfig = { Disabled: true, MaxFiles: 1, MaxFileSizeMB: 1 };
  const Tasks = [
    { Name: "main", Driver: "raw_exec", Config: { command: "/bin/true" }, Resources, LogConfig },
  ];
  const TaskGroups = [{ Name: "main", Tasks, EphemeralDisk: { SizeMB: 10 } }];
  return JSON.stringify({ Job: { ID: id, Type: "batch", Datacenters: ["*"], TaskGroups } });
}

/** Nomad mounts a small file system for each task's secrets, and keeps it until it collects its garbage. */
async function unmountUnder(dir: string): Promise<void> {
  const points = readFileSync("/proc/mounts", "utf8")
    .split("\n")
    .map((line) => line.split(" ")[1] ?? "");
  const own = points.filter((point) => point.startsWith(`${dir}/`));
  if (own.length > 0) await execute("umount", own);
}

/** One server with a data directory. With slots, it is also the one client. */
export async function startNomad(bench: Bench, slots = 0): Promise<Nomad> {
  const sandbox = bench.sandbox();
  const ports = await freePorts(3);
  const config = sandbox.write("nomad.hcl", configuration(sandbox.path("data"), ports, slots));
  const nomad = sandbox.spawnProgram(await condaProgram("nomad"), ["agent", "-config", config]);
  bench.defer(() => nomad.kill().then(() => unmountUnder(sandbox.dir)));
  const agent = new Agent({ keepAlive: true });
  bench.defer(() => agent.destroy());

  async function call(path: string, body?: string): Promise<{ index: string; answer: string }> {
    const options = { host: "127.0.0.1", port: ports[0], path, agent, method: body ? "POST" : "GET" };
    const [response] = await once(request(options).end(body), "response");
    const answer = await text(response);
    if (response.statusCode !== 200) throw new Error(`Nomad answered ${response.statusCode}: ${answer}`);
    return { index: response.headers["x-nomad-index"], answer };
  }
  await nomad.until(async () => (await call("/v1/nodes")).answer.includes(slots > 0 ? '"ready"' : "["));

  async function untilComplete(prefix: string, jobs: number): Promise<void> {
    for (let index = "0", end = Date.now() + PATIENCE_MS; Date.now() < end; ) {
      const listing = await call(`/v1/jobs?prefix=${prefix}&index=${index}&wait=1s`);
      const groups = JSON.parse(listing.answer).map(({ JobSummary }: Listed) => JobSummary.Summary.main);
      if (groups.some(({ Failed }) => Failed > 0)) throw new Error(`a Nomad job failed: ${nomad.stdout}`);
      if (groups.filter(({ Complete }) => Complete === 1).length === jobs) return;
      index = listing.index;
      if (jobs > 1) await sleep(POLL_PAUSE_MS);
    }
    throw new Error(`Nomad's jobs did not finish: ${nomad.stdout}`);
  }

  let turns = 0;
  const submit = (prefix: string, load: Load): Promise<number> =>
    drive(load, (index) => call("/v1/jobs", job(prefix + index)));
  return {
    async submit(load) {
      const prefix = `turn-${++turns}-`;
      const rate = await submit(prefix, load);
      verify("Nomad jobs", JSON.parse((await call(`/v1/jobs?prefix=${prefix}`)).answer).length, load.calls);
      await untilQuiet(nomad.pid);
      return rate;
    },
    async run(load) {
      const prefix = `turn-${++turns}-`;
      const ms = await timed(() => submit(prefix, load).then(() => untilComplete(prefix, load.calls)));
      await untilQuiet(nomad.pid);
      return ms;
    },
  };
}
