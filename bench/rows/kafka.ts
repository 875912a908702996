import { startKafkaCluster } from "../../test/support/kafka-cluster.js";
import { kafkaClassPath } from "../../test/support/kafka-jars.js";
import type { Row } from "../harness/bench.js";
import { compareBatchSubmits, compareSingleSubmits, installPeers } from "../work/submits.js";

export const row: Row = {
  install: (settings) => Promise.all([kafkaClassPath(), installPeers(settings, "nomad", "etcd")]),
  async run(bench) {
    const { brokers, close } = await startKafkaCluster();
    bench.defer(close);
    await compareSingleSubmits(bench, brokers);
    await compareBatchSubmits(bench, brokers);
  },
};
