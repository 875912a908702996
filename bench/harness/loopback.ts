import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";

// Slurm's daemons resolve no address on a machine that has only 127.0.0.1.
const SETUP = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"';

/**
 * Runs this program again in a network namespace that has only loopback, so that no peer can reach out.
 * Gives its exit code, or undefined where there are no such namespaces.
 */
export async function rerunOnLoopback(flag: string): Promise<number | undefined> {
  const unshare = [
    "--net",
    "--mount",
    ...(process.getuid?.() === 0 ? [] : ["--map-root-user"]),
    "sh",
    "-c",
    SETUP,
    "sh",
  ];
  if (spawnSync("unshare", [...unshare, "true"]).status !== 0) {
    console.error("No network namespace is to be had, so only their settings keep the peers on loopback.");
    return undefined;
  }
  const [program = "", script = "", ...args] = process.argv;
  const child = spawn("unshare", [...unshare, program, ...process.execArgv, script, flag, ...args], {
    stdio: "inherit",
  });
  // A terminal sends Ctrl-C to the child too.
  process.on("SIGINT", () => {}).on("SIGTERM", () => child.kill());
  const [code] = await once(child, "exit");
  return code ?? 1;
}
