import type { Row } from "../harness/bench.js";
import { compareSingleSubmits, installPeers } from "../work/submits.js";

export const row: Row = {
  install: (settings) => installPeers(settings, "nomad", "etcd"),
  run: compareSingleSubmits,
};
