import type { Muster } from "./muster.js";

export const YEAR_MS = 365 * 86_400_000;

/** Before the server starts. With a `gid`, which needs root, its sockets belong to that group. */
export function giveMachine(muster: Muster, gid?: number): void {
  const query = new URLSearchParams({ step: muster.path("clock"), ...(gid && { gid: String(gid) }) });
  muster.nodeFlags.push("--import", `${new URL("machine.mjs", import.meta.url)}?${query}`);
}

/** Sets the server's clock so far from the true time. */
export async function setClock(muster: Muster, stepMs: number): Promise<void> {
  muster.write("clock", String(stepMs));
  const { server } = muster;
  if (!server?.running) return;
  const before = server.stderr.length;
  server.signal("SIGUSR2");
  await server.until(() => server.stderr.includes("the test has set the clock", before));
}
