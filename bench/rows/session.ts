import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, freePort, type Muster } from "../../test/support/muster.js";
import { onTerminal } from "../../test/support/terminal.js";
import type { Row } from "../harness/bench.js";
import { median, residentMB, timed, verify } from "../harness/figures.js";

const KEYS = 300;
const TYPING_PAUSE_MS = 10;
const READ_BYTES_PER_MS = 25_000;
const PIECE_BYTES = 1_000_000;

/** From a key's press on the caller's terminal until the job's echo of it shows there. */
async function echoMs(muster: Muster, args: string[]): Promise<number> {
  const { pty, shows, exited } = onTerminal(muster, [
    ...args,
    "--",
    "sh",
    "-c",
    "stty raw -echo; echo ready; exec dd bs=1 count=$0 status=none",
    `${KEYS}`,
  ]);
  await shows(/ready/);
  // The local terminal echoes by itself until the session has it.
  await sleep(1000);
  let onEcho = (): void => {};
  pty.onData(() => onEcho());
  const times: number[] = [];
  while (times.length < KEYS) {
    await sleep(TYPING_PAUSE_MS);
    const press = (resolve: () => void): void => {
      onEcho = resolve;
      pty.write("k");
    };
    times.push(await timed(() => new Promise<void>(press)));
  }
  verify("as the exit code", await exited, 0);
  return median(times);
}

export const row: Row = {
  async run(bench) {
    const muster = await bench.muster();
    await muster.startAgent();
    const [port, pieces] = [await freePort(), bench.size(100, 1000)];
    const source = `require("net").createServer((s) => require("stream").Readable.from(Array(${pieces}).fill(Buffer.alloc(${PIECE_BYTES}))).pipe(s.on("error", () => {}))).listen(${port}, "127.0.0.1", () => console.log("up"))`;
    const job = await muster.submit(`exec ${process.execPath} -e '${source}'`);
    await eventually(async () => (await muster.output(job)).includes("up"));

    bench.record("A key's echo in `run --pty`", await echoMs(muster, ["run", "--pty"]), "ms", { atMost: 10 });
    bench.record("A key's echo in `exec --pty`", await echoMs(muster, ["exec", job, "--pty"]), "ms", {
      atMost: 10,
    });

    const forward = muster.spawn(["forward", job, `0:${port}`]);
    await forward.printed("Forwarding");
    const resident: number[] = [];
    const startMs = performance.now();
    let bytes = 0;
    for await (const data of connect(Number(forward.stdout.split(":")[1]), "127.0.0.1")) {
      bytes += data.length;
      if (bytes > resident.length * PIECE_BYTES) resident.push(residentMB(muster.server.pid));
      const aheadMs = bytes / READ_BYTES_PER_MS - (performance.now() - startMs);
      if (aheadMs > 1) await sleep(aheadMs);
    }
    verify("bytes", bytes, pieces * PIECE_BYTES);
    const [early, peak] = [Math.max(...resident.slice(0, pieces / 5)), Math.max(...resident)];
    bench.record(
      `${pieces} MB through \`forward\` to a slow reader`,
      bytes / 1000 / (performance.now() - startMs),
      "MB/s",
    );
    bench.record("The server's memory before it", resident[0] ?? 0, "MB");
    bench.record("Its peak meanwhile", peak, "MB");
    bench.record("That peak over the peak in the first fifth", peak / early, "times", { atMost: 1.2 });
  },
};
