// Two ranks that add up each step's numbers in lockstep, until the file ~/enough exists. Rank 0 has the checkpoint.
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const { RANK, MASTER_ADDR, MASTER_PORT, HOME } = process.env;
const CHECKPOINT = `${HOME}/checkpoint.json`;
const rate = Number(readFileSync("rate", "utf8"));
let { step, total } = existsSync(CHECKPOINT) ? JSON.parse(readFileSync(CHECKPOINT)) : { step: 0, total: 0 };
let [warned, terminated] = [false, false];
process.on("SIGUSR1", () => (warned = true)).on("SIGTERM", () => (terminated = true));

async function meet() {
  if (RANK === "0") {
    const server = createServer().listen(MASTER_PORT);
    return (await once(server, "connection").finally(() => server.close()))[0];
  }
  for (; ; await sleep(100)) {
    const socket = connect(MASTER_PORT, MASTER_ADDR);
    if (await once(socket, "connect").catch(() => false)) return socket;
  }
}

const peer = await meet();
const lines = createInterface({ input: peer })
  .on("error", () => {})
  [Symbol.asyncIterator]();
for (; !terminated; await sleep(50)) {
  const mine = { value: rate * (step + 1) + Number(RANK), leaves: warned || existsSync(`${HOME}/enough`) };
  peer.write(`${JSON.stringify(mine)}\n`);
  const { value } = await lines.next().catch(() => ({}));
  if (!value) {
    // As with PyTorch, a rank whose peer has gone fails.
    console.error("connection closed by peer");
    process.exitCode = 1;
    break;
  }
  const theirs = JSON.parse(value);
  total += mine.value + theirs.value;
  console.log(`step ${++step} total ${total}`);
  if (mine.leaves || theirs.leaves) break;
}
if (RANK === "0") writeFileSync(CHECKPOINT, JSON.stringify({ step, total }));
peer.end();
// A real trainer takes a while to shut down, so its peer's failure is reported first.
if (terminated) await sleep(2_000);
