import { jaxConfig } from "../../domain/coordination/config.js";
import { CoordinationService } from "../../gen/coordination/xla_pb.js";
import { CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { JAX_ENV, jaxPython } from "../../test/support/jax.js";
import { freePort } from "../../test/support/muster.js";
import { BareGrpc } from "../harness/bare-grpc.js";
import type { Row } from "../harness/bench.js";
import { cpuMs, timed, untilQuiet, verify } from "../harness/figures.js";

const RPC = CoordinationService.method;
const WARM_UPS = 2;

/** Each line of input starts a service. They all last until the input ends. */
const JAX_SERVICES = `import os, sys
from jaxlib import _jax
services = []
for line in sys.stdin:
    address, ranks = line.split()
    services.append(_jax.get_distributed_runtime_service(address, int(ranks), heartbeat_timeout=3600))
    print("listening", address)
os._exit(0)`;

/** Each rank connects, registers and passes a barrier. No call returns until every rank has made it. */
async function gather(address: string, ranks: number): Promise<number> {
  const connections: BareGrpc[] = [];
  let serviceIncarnation = 0n;
  async function rank(taskId: number): Promise<void> {
    const grpc = new BareGrpc(address);
    connections.push(grpc);
    const taskIncarnation = BigInt(taskId + 1);
    ({ serviceIncarnation } = await grpc.call(RPC.registerTask, {
      sourceTaskId: taskId,
      incarnation: taskIncarnation,
    }));
    const incarnations = { taskId, taskIncarnation, serviceIncarnation };
    await grpc.call(RPC.barrier, {
      incarnations,
      sourceTaskId: taskId,
      barrierId: "b",
      barrierTimeoutInMs: 60_000n,
    });
  }
  try {
    const ms = await timed(() => Promise.all(Array.from({ length: ranks }, (_, taskId) => rank(taskId))));
    const watched = await connections[0]?.call(RPC.watchTasks, {
      incarnations: { taskIncarnation: 1n, serviceIncarnation },
      versionNumber: -1n,
    });
    verify(
      "registered ranks",
      watched?.taskState.filter(({ incarnation }) => incarnation > 0n).length ?? 0,
      ranks,
    );
    return ms;
  } finally {
    for (const grpc of connections) grpc.close();
  }
}

export const row: Row = {
  install: () => jaxPython(),
  async run(bench) {
    const ranks = bench.size(50, 1000);
    const muster = await bench.muster();
    const coordinators = muster.client(CoordinatorService);
    const jax = muster.spawnProgram(await jaxPython(), ["-c", JAX_SERVICES], {
      env: JAX_ENV,
      keepInput: true,
    });
    const sides = {
      async muster(): Promise<number> {
        const { id, address } = await coordinators.createCoordinator({ config: jaxConfig(ranks) });
        const ms = await gather(address, ranks);
        await coordinators.deleteCoordinator({ id });
        await untilQuiet(muster.server.pid);
        return ms;
      },
      async jax(): Promise<number> {
        const address = `127.0.0.1:${await freePort()}`;
        jax.child.stdin?.write(`${address} ${ranks}\n`);
        await jax.printed(`listening ${address}`);
        return gather(address, ranks).finally(() => untilQuiet(jax.pid));
      },
    };
    for (let turn = 0; turn < WARM_UPS; turn++) for (const once of Object.values(sides)) await once();
    const title = `${ranks.toLocaleString("en")} ranks connect, register and pass a barrier`;
    const spenders = Object.entries({ Muster: muster.server.pid, JAX: jax.pid, "The client": process.pid });
    const before = spenders.map(([, pid]) => cpuMs(pid));
    await bench.compare({ title, unit: "ms", sides, goals: { jax: { atMost: 1 } } });
    for (const [index, [name, pid]] of spenders.entries()) {
      const turns = bench.settings.rounds * (pid === process.pid ? 2 : 1);
      bench.record(`${name}'s processor time for that`, (cpuMs(pid) - (before[index] ?? 0)) / turns, "ms");
    }
  },
};
