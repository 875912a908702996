import { runFaults, servedIn } from "./faults.js";
import { openNetwork } from "./firewall.js";

const { faults, ...options } = JSON.parse(process.argv[2]);
openNetwork();
const { history, violations } = await runFaults(faults, options);
const { reads, watches } = history;
const counts = { reads: reads.length, events: watches[0]?.length };
process.stdout.write(
  JSON.stringify({ violations, ...counts, ...Object.fromEntries(servedIn(history)) }),
  () => process.exit(),
);
