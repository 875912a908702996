import { statSync } from "node:fs";
import { join } from "node:path";
import { eventually, freePort, Muster } from "../../test/support/muster.js";
import { installNextVersion } from "../../test/support/next-version.js";
import type { Bench } from "../harness/bench.js";
import { timed, verify } from "../harness/figures.js";
import { writeHistory } from "./history-log.js";

const REPLAY_PATIENCE_MS = 3_600_000;

/** A server that has replayed a long log, and taken a snapshot. */
export interface History {
  readonly muster: Muster;
  readonly jobs: number;
  /** The last position that was replayed. */
  readonly end: number;
  readonly replayMs: number;
}

const serve = ({ logArgs, address }: Muster): string[] => [
  "serve",
  ...logArgs,
  "--listen",
  address,
  "--no-auth",
];

export async function openHistory(bench: Bench, jobs: number): Promise<History> {
  const muster = new Muster(await freePort());
  bench.defer(() => muster.close());
  const end = await writeHistory(muster.serverDir, jobs);
  bench.say(`wrote ${end} events`);
  const server = muster.spawn([...serve(muster), "--snapshot-every", "1000"]);
  muster.server = server;
  const printed = async (text: string): Promise<void> => {
    await eventually(() => !server.running || server.stderr.includes(text), REPLAY_PATIENCE_MS);
    if (!server.running) throw new Error(server.stderr);
  };
  const replayMs = await timed(() => printed('"version":'));
  await printed("took a snapshot");
  bench.say("took a snapshot of them");
  return { muster, jobs, end, replayMs };
}

/** Stops the server. What it gives times one start of the next version. */
async function upgradesOf({ muster }: History, program: string): Promise<() => Promise<number>> {
  await muster.server.stop();
  const views = (): number => statSync(join(muster.serverDir, "views/views.db")).birthtimeMs;
  const built = views();
  return async () => {
    const server = muster.spawnProgram(process.execPath, [program, ...serve(muster)]);
    const ms = await timed(async () => {
      await server.printed('"version":"99.0.0"');
      await muster.submit("true", { queue: "queue-0" });
    });
    await server.stop();
    verify("snapshots restored", server.stderr.split("restored the snapshot").length - 1, 1);
    verify("the age of the read models", views(), built);
    return ms;
  };
}

export async function compareUpgrades(bench: Bench, long: History, short: History): Promise<void> {
  const program = installNextVersion(bench.sandbox());
  const fewer = `${short.jobs} jobs`;
  await bench.compare({
    title: `From the start of a new version to its first write, after ${long.jobs} finished jobs`,
    unit: "ms",
    sides: { muster: await upgradesOf(long, program), [fewer]: await upgradesOf(short, program) },
    goals: { [fewer]: { atMost: 2 } },
  });
}
