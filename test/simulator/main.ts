import { simulate } from "./simulate.js";

const [first = 1, last = first] = process.argv.slice(2).map(Number);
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
  if (seed % 500 === 0) console.error(`Seeds ${first} to ${seed} have passed.`);
}
console.log(JSON.stringify({ seeds: last - first + 1, ...totals, hash, kinds: [...kinds].sort() }));
