import { setTimeout as sleep } from "node:timers/promises";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { startKafkaCluster } from "../../test/support/kafka-cluster.js";
import { kafkaClassPath } from "../../test/support/kafka-jars.js";
import { shellJob } from "../../test/support/muster.js";
import { startReplicas } from "../../test/support/replicas.js";
import type { Row } from "../harness/bench.js";
import { timed } from "../harness/figures.js";

/** Long enough for a restarted server to have joined the group. */
const SETTLE_MS = 2_000;

export const row: Row = {
  install: kafkaClassPath,
  async run(bench) {
    const kafka = await startKafkaCluster({ size: bench.size(1, 3) });
    bench.defer(kafka.close);
    const replicas = await startReplicas({ kafka: kafka.brokers });
    bench.defer(() => replicas.close());
    let submits = 0;

    /** From the signal until a client of the old writer has a write acknowledged. */
    async function outage(signal: NodeJS.Signals): Promise<number> {
      await sleep(SETTLE_MS);
      const writer = await replicas.writer();
      const connection = replicas.connect([writer, ...(await replicas.followers())]);
      const submit = (): Promise<unknown> => {
        const jobs = [shellJob("true", { clientId: `job-${++submits}` })];
        return retrying(connection, () => connection.client(JobService).submitJobs({ jobs }));
      };
      await submit();
      const ms = await timed(async () => {
        if (signal === "SIGSTOP") writer.server.signal(signal);
        else await writer.server.stop(signal);
        await submit();
      });
      await writer.server.kill();
      await writer.start();
      return ms;
    }

    await bench.measure("Writes resume after `kill -9` of the writer", "ms", () => outage("SIGKILL"), {
      atMost: 10_000,
    });
    await bench.measure("Writes resume after the writer freezes", "ms", () => outage("SIGSTOP"), {
      atMost: 10_000,
    });
    await bench.measure("Writes resume after a clean stop of the writer", "ms", () => outage("SIGTERM"), {
      atMost: 2_000,
    });
  },
};
