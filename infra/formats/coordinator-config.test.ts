import { create, toJson } from "@bufbuild/protobuf";
import { toText } from "@bufbuild/protobuf/txtpb";
import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { CoordinatorConfigSchema } from "../../gen/muster/v1/coordination_pb.js";
import { parseConfig } from "./coordinator-config.js";

const timeout = fc.bigInt(0n, 10n ** 10n);
const configs = fc.record({
  serviceType: fc.constantFrom("", "standalone"),
  serviceLeader: fc.constantFrom("", "/job:worker/replica:0/task:0"),
  enableHealthCheck: fc.constantFrom(undefined, true, false),
  clusterRegisterTimeoutInMs: timeout,
  clusterRegisterWithBarrier: fc.boolean(),
  heartbeatTimeoutInMs: timeout,
  coordinatedJobList: fc.integer({ min: 1, max: 99 }).map((numTasks) => [{ name: "worker", numTasks }]),
  shutdownBarrierTimeoutInMs: timeout,
  agentDestructionWithoutShutdown: fc.boolean(),
  recoverableJobs: fc.subarray(["worker"]),
  allowNewIncarnationToReconnect: fc.boolean(),
  forceDisable: fc.boolean(),
  pollForErrorFromServiceAtStartup: fc.boolean(),
});

test("every field reads the same from JSON, YAML and text format, whatever the file's name", () => {
  fc.assert(
    fc.property(configs, fc.boolean(), (fields, useProtoFieldName) => {
      const config = create(CoordinatorConfigSchema, fields);
      const json = toJson(CoordinatorConfigSchema, config, { useProtoFieldName });
      for (const text of [JSON.stringify(json), stringify(json), toText(CoordinatorConfigSchema, config)]) {
        expect(parseConfig(text, "config")).toEqual(config);
      }
    }),
    { numRuns: 30 },
  );
});

test("text format may list its jobs in brackets", () => {
  const { coordinatedJobList } = parseConfig('coordinated_job_list: [{ name: "a" num_tasks: 2 }]', "config");
  expect(coordinatedJobList).toMatchObject([{ name: "a", numTasks: 2 }]);
});

const JOB = "coordinated_job_list: [{name: w, num_tasks: 2}]\n";

test.for([
  [`${JOB}heartbeat_timeout_ms: 5`, /^c:2: heartbeat_timeout_ms: unknown key/],
  [`${JOB}heartbeat_timeout_in_ms: -1`, /^c:2: heartbeatTimeoutInMs: must be from 0/],
  [`${JOB}service_type: cloud`, /^c:2: serviceType: "cloud" is not known/],
  [`${JOB}service_leader: /job:w/task:2`, /^c:2: serviceLeader: .* is not one of the tasks/],
  [`${JOB}recoverable_jobs: [ps]`, /^c:2: recoverableJobs\[0\]: there is no job "ps"/],
  [`${JOB}---\n${JOB}`, /^c:3: a config is one document/],
  ["coordinated_job_list: [{name: w, num_tasks: 99999}]", /the limit is 16384/],
  ['coordinated_job_list { name: "w" tasks: 2 }', /^c: not valid protobuf text format: .*tasks/],
  ['coordinated_job_list { name: "w" }', /^c: coordinatedJobList\[0\].numTasks: must be at least 1/],
  ["# nothing", /^c: the file is empty/],
] as const)("refuses %j", ([text, message]) => {
  expect(() => parseConfig(text, "c")).toThrow(message);
});
