// Loaded before a server, to give it a machine of its own: a clock that a test can set, and a group for a firewall.
import { existsSync, readFileSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

const { searchParams } = new URL(import.meta.url);

if (isMainThread && process.argv.includes("serve")) {
  if (searchParams.has("gid")) process.setgid(Number(searchParams.get("gid")));
  const file = searchParams.get("step");
  const read = () => (existsSync(file) ? Number(readFileSync(file, "utf8")) : 0);
  let stepMs = read();
  process.on("SIGUSR2", () => {
    stepMs = read();
    process.stderr.write(`{"msg":"the test has set the clock"}\n`);
  });
  const { now } = Date;
  Date.now = () => now() + stepMs;
}
