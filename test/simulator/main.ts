import { simulate } from "./simulate.js";

const [first = 1, last = first] = process.argv.slice(2).map(Number);
// Most errors are expected, and their stacks cost time. A seed that is run alone has them.
if (last > first) Error.stackTraceLimit = 0;
const totals: Record<string, number> = {};
const kinds = new Set<string>();
let hash = "";
for (let seed = first; seed <= last; seed++) {
  const outcome = await simulate(seed).catch((error) => {
    console.error(
      `Seed ${seed} failed. Run it again with: node test/simulator/run.mjs ${seed}\n${error?.stack}`,
    );
    process.exit(1);
  });
  for (const [name, count] of Object.entries(outcome.counts)) totals[name] = (totals[name] ?? 0) + count;
  for (const kind of outcome.kinds) kinds.add(kind);
  hash = outcome.hash;
  if (seed % 500 === 0)
    console.error(
      `Seeds ${first} to ${seed} have passed, in ${Math.round(process.cpuUsage().user / 1e6)} s of processor time.`,
    );
}
console.log(JSON.stringify({ seeds: last - first + 1, ...totals, hash, kinds: [...kinds].sort() }));
