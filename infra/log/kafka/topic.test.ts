import { expect, test } from "vitest";
import { acknowledgersOf, faultsOf } from "./topic.js";

const SAFE = {
  "cleanup.policy": "delete",
  "retention.ms": "-1",
  "retention.bytes": "-1",
  "unclean.leader.election.enable": "false",
  "min.insync.replicas": "2",
  "flush.messages": "9223372036854775807",
  "max.message.bytes": "1048588",
  "compression.type": "producer",
};

test.for([
  [3, {}, []],
  [1, { "min.insync.replicas": "1", "flush.messages": "1" }, []],
  [1, { "min.insync.replicas": "1" }, ["flush.messages"]],
  [1, {}, ["min.insync.replicas"]],
  [3, { "min.insync.replicas": "1" }, ["min.insync.replicas"]],
  [3, { "cleanup.policy": "compact,delete", "retention.bytes": "9" }, ["cleanup.policy", "retention.bytes"]],
  [3, { "unclean.leader.election.enable": "true" }, ["unclean.leader.election.enable"]],
  [
    3,
    { "max.message.bytes": "500000", "compression.type": "zstd" },
    ["max.message.bytes", "compression.type"],
  ],
])("with %i replicas and %j, the faults are %j", ([replicas, changes, names]) => {
  const faults = faultsOf({ partitions: 1, replicas, settings: { ...SAFE, ...changes } });
  expect(faults.map((fault) => fault.split(" ")[0])).toEqual(names);
});

test("Redpanda is safe without Kafka's settings for replication, unless it answers before it syncs", () => {
  const kafkas = /^(unclean|min\.insync|flush\.messages)/;
  const common = Object.fromEntries(Object.entries(SAFE).filter(([name]) => !kafkas.test(name)));
  const facts = (more) => ({ partitions: 1, replicas: 3, settings: { ...common, ...more } });
  const redpanda = (caching) => facts({ "redpanda.remote.write": "false", "write.caching": caching });
  expect([faultsOf(redpanda("false")), faultsOf(redpanda("disabled"))]).toEqual([[], []]);
  expect(acknowledgersOf(redpanda("false"))).toBe(2);
  expect(faultsOf(redpanda("true"))).toEqual(["write.caching is true and must be false"]);
  expect(faultsOf(facts({}))).toContain("unclean.leader.election.enable is not reported and must be false");
});
