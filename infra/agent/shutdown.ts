import { execFile } from "node:child_process";

/**
 * Whether systemd is stopping the machine. Jobs that are stopped then, with the agent's unit, still have the
 * network and their file systems to save a checkpoint to. Later they would not.
 */
export function isShuttingDown(): Promise<boolean> {
  // systemd gives this variable to the processes of a unit.
  if (!process.env.INVOCATION_ID) return Promise.resolve(false);
  return new Promise((resolve) => {
    // It exits with an error in every state but "running".
    execFile("systemctl", ["is-system-running"], { timeout: 5_000 }, (_, state) =>
      resolve(state.trim() === "stopping"),
    );
  });
}
