import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { Command, Option } from "commander";
import { wholeNumber } from "../../cmd/support/options/parsers.js";
import { Bench, type Result, type Row, type Settings } from "./bench.js";
import { rerunOnLoopback } from "./loopback.js";
import { hardware, resultTable } from "./report.js";

const ROWS = new URL("../rows/", import.meta.url);
const NAMES = readdirSync(ROWS).map((file) => file.replace(/\.ts$/, ""));
const PEERS = ["etcd", "hyperqueue", "jax", "nomad", "slurm", "tensorflow"];

const program = new Command("npm run bench --")
  .description("Run Muster and its peers on the same work, and print how they compare.")
  .argument("[row...]", `which to run (default: all): ${NAMES.join(", ")}`)
  .option("--quick", "small sizes and one round: shows that a row works, not how fast Muster is")
  .option("--rounds <n>", "how often the sides take turns (default: 5)", wholeNumber(1, 99))
  .addOption(new Option("--without <peer...>", "leave these peers out").choices(PEERS))
  .option("--profile <dir>", "have each Muster server write a CPU profile there when it stops")
  .option("--json <file>", "also write the results there")
  .addOption(new Option("--isolated").hideHelp())
  .parse();
const { quick = false, rounds = quick ? 1 : 5, without = [], profile, json, isolated } = program.opts();
const settings: Settings = { quick, rounds, without, profile };

const unknown = program.args.find((name) => !NAMES.includes(name));
if (unknown) program.error(`there is no row "${unknown}"; the rows are ${NAMES.join(", ")}`);
if (json && !existsSync(dirname(json))) program.error(`--json: there is no directory ${dirname(json)}`);
const rows = new Map<string, Row>();
for (const name of program.args.length > 0 ? program.args : NAMES) {
  rows.set(name, (await import(new URL(`${name}.ts`, ROWS).href)).row);
}

async function runRows(): Promise<number> {
  const results: Result[] = [];
  const failed: string[] = [];
  for (const [name, row] of rows) {
    const bench = new Bench(name, settings, results);
    const stop = (): void => void bench.close().finally(() => process.exit(130));
    process.once("SIGINT", stop).once("SIGTERM", stop);
    try {
      await row.run(bench);
      bench.say("done");
    } catch (error) {
      failed.push(name);
      bench.say(`failed: ${(error as Error).stack}`);
    }
    await bench.close().catch((error) => bench.say(`could not clean up: ${error.message}`));
    process.off("SIGINT", stop).off("SIGTERM", stop);
  }
  console.log(`\n${resultTable(results)}\n\n${hardware()}`);
  if (quick) console.log("These are quick sizes, and the goals are for the full ones.");
  if (failed.length > 0) console.log(`Failed: ${failed.join(", ")}`);
  if (json)
    writeFileSync(json, JSON.stringify({ hardware: hardware(), ...settings, results, failed }, null, 2));
  return failed.length > 0 ? 1 : 0;
}

if (!isolated) {
  for (const [name, row] of rows) {
    // A row that lacks a program says so when its turn comes, and the others still run.
    await row.install?.(settings).catch((error) => console.error(`${name}: ${error.message}`));
  }
}
process.exit((isolated ? undefined : await rerunOnLoopback("--isolated")) ?? (await runRows()));
