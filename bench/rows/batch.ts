import type { Row } from "../harness/bench.js";
import { compareBatchSubmits, installPeers } from "../work/submits.js";

export const row: Row = {
  install: (settings) => installPeers(settings, "etcd"),
  run: compareBatchSubmits,
};
