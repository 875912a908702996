// The load that each door gets.

import { randomUUID } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { timeOf } from "../../domain/entry.js";
import { jobspecOf, SMALL_CLUSTER } from "../../domain/federation/testing/graphs.js";
import { Event } from "../../gen/armada/event_service_pb.js";
import { JobState as ArmadaState } from "../../gen/armada/job_pb.js";
import { Jobs } from "../../gen/armada/query_pb.js";
import { Submit } from "../../gen/armada/submit_pb.js";
import { CoordinationService } from "../../gen/coordination/xla_pb.js";
import { Tpu } from "../../gen/google/cloud/tpu/v2alpha1/tpu_pb.js";
import { CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import type { LogEntry } from "../../gen/muster/v1/log_service_pb.js";
import { TfDataService } from "../../gen/muster/v1/tf_data_service_pb.js";
import { AcceptJobsResponse_ResultType as Accepted, RainbowScheduler } from "../../gen/rainbow/rainbow_pb.js";
import { type Connection, connect } from "../../infra/client/connection.js";
import { environmentPayload, sendPayload } from "../../infra/client/payloads.js";
import { resuming } from "../../infra/client/retry.js";
import { tailLog } from "../../infra/client/tail.js";
import { rangeGraph } from "../../infra/formats/tf-graph/testing/graphs.js";
import { sha256 } from "../../infra/log/batch.js";
import { waiting } from "../support/armada.js";
import { shellJob } from "../support/muster.js";
import { dispatcherAt, numberIn, startIteration } from "../support/tf-data.js";
import { type Logged, marksIn } from "./history.js";
import type { Load } from "./load.js";

export const RAINBOW_SECRET = "shared-secret";

export function logged({ position, kind, jobId, event }: LogEntry): Logged {
  const bytes = Buffer.from(toBinary(EventSchema, event));
  const [digest, marks] = [sha256(bytes).toString("base64"), marksIn(bytes.toString("latin1"))];
  const missesPayload = bytes.includes("no longer in the payload store");
  return { position: Number(position), timeMs: timeOf(event), kind, jobId, digest, marks, missesPayload };
}

/** The jobs that run learn from a payload where the file `executions` is, and append their marks to it. */
async function muster(load: Load, executions: string): Promise<void> {
  const submit = async (through: () => Connection, spec: object): Promise<void> => {
    const mark = load.history.newMark();
    const jobs = [shellJob(`echo ${mark} >> "$EXECUTIONS"`, { clientId: mark, spec })];
    const [{ jobId }] = (await load.persist(() => through().client(JobService).submitJobs({ jobs }))).jobs;
    load.history.acknowledged({ door: "muster", mark, once: true, jobId });
    await load.lookFor("muster", jobId, (connection) => connection.client(JobService).getJob({ jobId }));
  };
  load.repeat("jobs that run", 500, async () => {
    const payload = environmentPayload({ EXECUTIONS: executions });
    await load.persist(() => sendPayload(load.next, payload));
    await submit(() => load.next, { cluster: "local", payloads: [payload.ref] });
  });
  for (const connection of load.loyal)
    load.repeat("jobs that wait", 100, () => submit(() => connection, { cluster: "none" }));
  for (const connection of load.roaming) {
    const seen: Logged[] = [];
    load.history.watches.push(seen);
    load.watch("the log", async (signal) => {
      for await (const entry of tailLog(connection, { follow: true }, signal)) seen.push(logged(entry));
    });
  }
}

async function armada(load: Load): Promise<void> {
  const [queue, jobSetId] = ["default", "armada"];
  const submit = async (): Promise<void> => {
    const mark = load.history.newMark();
    const request = { queue, jobSetId, jobRequestItems: [{ ...waiting(), clientId: mark }] };
    const [{ jobId }] = (await load.persist(() => load.next.client(Submit).submitJobs(request)))
      .jobResponseItems;
    load.history.acknowledged({ door: "armada", mark, once: true, jobId });
    await load.lookFor("armada", jobId, async (connection) => {
      const { jobStates } = await connection.client(Jobs).getJobStatus({ jobIds: [jobId] });
      return jobStates[jobId] === ArmadaState.QUEUED;
    });
  };
  await submit();
  load.repeat("armada", 200, submit);
  load.watch("armada's job set", async (signal) => {
    const connection = load.next;
    let fromMessageId = "";
    const open = (call: AbortSignal) =>
      connection
        .client(Event)
        .getJobSetEvents({ queue, id: jobSetId, watch: true, fromMessageId }, { signal: call });
    for await (const { id, message } of resuming(connection, open, signal)) {
      fromMessageId = id;
      if (message?.events.case === "submitted") load.history.armadaWatch.push(message.events.value.jobId);
    }
  });
}

async function rainbow(load: Load): Promise<void> {
  const [name, client] = ["site", () => load.next.client(RainbowScheduler)];
  const { token, secret } = await client().register({ name, secret: RAINBOW_SECRET, nodes: SMALL_CLUSTER });
  load.repeat("rainbow's submitter", 300, async () => {
    const mark = load.history.newMark();
    const { jobid } = await client().submitJob({
      name: mark,
      clusters: [{ name, token }],
      jobspec: jobspecOf(1, 1),
      selectAlgorithm: Buffer.from("random"),
    });
    load.history.acknowledged({ door: "rainbow", mark, once: true });
    load.history.grant("rainbow job id", jobid);
  });
  const poll = async (): Promise<void> => {
    for (const jobid of Object.keys((await client().requestJobs({ cluster: name, secret })).jobs)) {
      const { status } = await client().acceptJobs({ cluster: name, secret, jobids: [Number(jobid)] });
      if (status === Accepted.SUCCESS) load.history.grant("rainbow job", jobid);
    }
  };
  for (const poller of ["one poller", "another poller"]) load.repeat(poller, 500, poll);
}

async function cloudTpu(load: Load): Promise<void> {
  const parent = "projects/default/locations/local";
  const node = { acceleratorType: "v4-8", runtimeVersion: "any" };
  load.repeat("cloud-tpu", 500, async () => {
    const mark = load.history.newMark();
    const name = `${parent}/queuedResources/${mark}`;
    const queuedResource = {
      resource: { case: "tpu", value: { nodeSpec: [{ parent, nodeId: mark, node }] } },
    };
    const creation = { parent, queuedResourceId: mark, queuedResource, requestId: randomUUID() };
    await load.persist(() => load.next.client(Tpu).createQueuedResource(creation));
    load.history.acknowledged({ door: "cloud-tpu", mark, once: true });
    const deletion = { name, force: true, requestId: randomUUID() };
    await load
      .lookFor("cloud-tpu", name, (connection) => connection.client(Tpu).getQueuedResource({ name }))
      .finally(() => load.persist(() => load.next.client(Tpu).deleteQueuedResource(deletion)));
  });
}

async function coordination(load: Load): Promise<void> {
  const config = {
    coordinatedJobList: [{ name: "jax_worker", numTasks: 1 }],
    heartbeatTimeoutInMs: 3_600_000n,
  };
  const { id } = await load.next.client(CoordinatorService).createCoordinator({ config, relayOnly: true });
  const addresses = [await load.replicas.startRelay("--coordinator", id)];
  const client = connect({ addresses }).client(CoordinationService);
  const { serviceIncarnation } = await client.registerTask({ incarnation: 1n });
  const [incarnations, key] = [{ taskIncarnation: 1n, serviceIncarnation }, "counter"];
  const numberOf = ({ kv }) => Number(Buffer.from(kv.value).toString());
  load.history.counters.add("counter value");
  for (const name of ["one rank", "another rank"]) {
    load.repeat(name, 200, async () => {
      const value = numberOf(await client.incrementKeyValue({ incarnations, key, increment: 1n }));
      load.history.grant("counter value", value);
      const fresh = numberOf(await client.tryGetKeyValue({ incarnations, key })) >= value;
      load.history.reads.push({ door: "coordination", what: `counter value ${value}`, fresh });
    });
  }
}

async function tfData(load: Load): Promise<void> {
  const dispatcher = dispatcherAt(await load.replicas.startRelay("--tf-data"));
  const { iterationClientId } = await startIteration(dispatcher, rangeGraph(1_000_000));
  const [{ iterationId }] = (await load.next.client(TfDataService).listTfDataIterations({})).iterations;
  load.history.counters.add("split");
  load.repeat("trainer", 2_000, () => dispatcher.clientHeartbeat({ iterationClientId }));
  for (const name of ["one worker", "another worker"])
    load.repeat(name, 100, async () =>
      load.history.grant("split", numberIn(await dispatcher.getSplit({ iterationId }))),
    );
}

export async function loadEveryDoor(load: Load, executions: string): Promise<void> {
  await Promise.all([coordination(load), tfData(load), rainbow(load), armada(load)]);
  await Promise.all([muster(load, executions), cloudTpu(load)]);
}
