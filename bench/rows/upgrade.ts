import { statSync } from "node:fs";
import { join } from "node:path";
import { eventually, freePort, Muster } from "../../test/support/muster.js";
import { installNextVersion } from "../../test/support/next-version.js";
import type { Bench, Row } from "../harness/bench.js";
import { timed, verify } from "../harness/figures.js";
import { writeHistory } from "../work/history-log.js";

const REPLAY_PATIENCE_MS = 3_600_000;

/** This version replays the history and takes a snapshot. What it gives times one start of the next version. */
async function restartsOn(bench: Bench, jobs: number, program: string): Promise<() => Promise<number>> {
  const muster = new Muster(await freePort());
  bench.defer(() => muster.close());
  await writeHistory(muster.serverDir, jobs);
  const serve = ["serve", ...muster.logArgs, "--listen", muster.address, "--no-auth"];
  const first = muster.spawn(serve);
  await eventually(() => !first.running || first.stderr.includes("took a snapshot"), REPLAY_PATIENCE_MS);
  await first.stop();
  bench.say(first.stderr.match(/replaying the log[^"]*/)?.[0] ?? `replayed ${jobs} jobs`);
  const views = (): number => statSync(join(muster.serverDir, "views/views.db")).birthtimeMs;
  const built = views();
  return async () => {
    const server = muster.spawnProgram(process.execPath, [program, ...serve]);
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

export const row: Row = {
  async run(bench) {
    const program = installNextVersion(bench.sandbox());
    const many = bench.size(60_000, 1_000_000);
    await bench.compare({
      title: `from the start of a new version to its first write, after ${many.toLocaleString("en")} finished jobs`,
      unit: "ms",
      sides: {
        muster: await restartsOn(bench, many, program),
        "10,000 jobs": await restartsOn(bench, 10_000, program),
      },
      goals: { "10,000 jobs": { atMost: 2 } },
    });
  },
};
