// The process that takes a snapshot: it brings the last one up to the log's end, and replaces it.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { repaired } from "../../log/clock-repairs.js";
import { type OpenLogOptions, openLog } from "../../log/open.js";
import { absorb, createReplica } from "../replica.js";
import { readSnapshot, writeSnapshot } from "./file.js";

export type Order = OpenLogOptions & { readonly onlyIdle: boolean };

export type Outcome =
  | { readonly position: number; readonly processorMs: number }
  | { readonly error: string };

async function take({ dir, kafka, onlyIdle }: Order): Promise<Outcome> {
  // Beside a process that is merely nice, the server's threads crowd onto the other processors. `chrt` may be missing.
  if (onlyIdle) spawnSync("chrt", ["--idle", "--all-tasks", "--pid", "0", String(process.pid)]);
  const log = await openLog({ dir, kafka, readOnly: true });
  const replica = (await readSnapshot(dir, () => {})) ?? createReplica();
  for await (const commit of repaired(log, dir).read(replica.head)) absorb(replica, commit);
  await log.close();
  writeSnapshot(dir, replica);
  const { user, system } = process.cpuUsage();
  return { position: replica.head.position, processorMs: Math.round((user + system) / 1000) };
}

// The server has gone, and another may soon have its directory.
process.once("disconnect", () => process.exit());
// By message, since Kafka's credentials must not show in a command line.
const [options] = await once(process, "message");
const outcome = await take(options).catch((error: Error) => ({ error: error.message }));
process.send?.(outcome, () => process.exit());
