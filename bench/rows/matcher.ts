import { jgfOf, jobspecOf, some } from "../../domain/federation/testing/graphs.js";
import { MemoryGraph } from "../../gen/rainbow/memory_pb.js";
import { RainbowScheduler } from "../../gen/rainbow/rainbow_pb.js";
import type { Row } from "../harness/bench.js";
import { cpuMs, timed, verify } from "../harness/figures.js";

const SECRET = "bench";
const CALLS = 20;
const NODES = 1_000;

export const row: Row = {
  async run(bench) {
    const muster = await bench.muster({ args: ["--rainbow-secret", SECRET] });
    const [scheduler, graphs] = [muster.client(RainbowScheduler), muster.client(MemoryGraph)];
    // Each node has its own amount of memory, so that none folds into another.
    const cores = some(2, "socket", some(32, "core"));
    const nodes = Array.from({ length: NODES }, (_, index) =>
      some(1, "node", cores, { type: "memory", size: 256 + index }),
    );
    const request = {
      name: "large",
      secret: SECRET,
      nodes: JSON.stringify(jgfOf(some(1, "rack", ...nodes))),
    };
    const ms = await timed(async () => verify("status", (await scheduler.register(request)).status, 1));
    bench.record("Register a graph of 1,000 unlike nodes with 64 cores each", ms, "ms");

    for (const [title, perNode, matches] of [
      ["Match all of its cores", 64, 1],
      ["Refuse one core more on each node", 65, 0],
    ] as const) {
      const payload = jobspecOf(NODES, perNode);
      const once = () =>
        timed(async () => verify("matches", (await graphs.satisfy({ payload })).totalMatches, matches));
      await once();
      await bench.measure(title, "ms", once, { atMost: 50 });
      const before = cpuMs(muster.server.pid);
      for (let call = 0; call < CALLS; call++) await once();
      bench.record(`${title}: the server's CPU`, (cpuMs(muster.server.pid) - before) / CALLS, "ms");
    }
  },
};
