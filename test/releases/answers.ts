// What the recording of a release and its tests both need.
import { readdirSync } from "node:fs";
import { fromBinary, toJson } from "@bufbuild/protobuf";
import { ClusterService } from "../../gen/muster/v1/cluster_service_pb.js";
import { CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { NodeService } from "../../gen/muster/v1/node_service_pb.js";
import { QueueService } from "../../gen/muster/v1/queue_service_pb.js";
import { ReservationService } from "../../gen/muster/v1/reservation_service_pb.js";
import { TfDataService } from "../../gen/muster/v1/tf_data_service_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import { connect } from "../../infra/client/connection.js";
import { START } from "../../infra/log/log.js";
import { openLog } from "../../infra/log/open.js";
import type { Muster, Sandbox } from "../support/muster.js";

export const VERSIONS = readdirSync(import.meta.dirname).filter((name) => /^\d/.test(name));

const LISTINGS = [
  JobService.method.listJobs,
  QueueService.method.listQueues,
  NodeService.method.listNodes,
  ClusterService.method.listClusters,
  ReservationService.method.listReservations,
  CoordinatorService.method.listCoordinators,
  TfDataService.method.listTfDataIterations,
  TfDataService.method.listTfDataDatasets,
  TokenService.method.listTokens,
];

/** Every event of a stopped server's log, as JSON. */
export async function eventsIn(dir: string) {
  const log = await openLog({ dir });
  const events = [];
  for await (const commit of log.read(START))
    for (const bytes of commit.events) events.push(toJson(EventSchema, fromBinary(EventSchema, bytes)));
  await log.close();
  return events;
}

/** What each listing says at a head that `audit verify` printed, as JSON. */
export async function answersAt(sandbox: Sandbox, dir: string, head: string) {
  const past = sandbox.spawn(["replay", "--dir", dir, "--at", head.split(":")[0], "--no-auth"]);
  await past.printed(/^http.*\n/);
  const connection = connect({ addresses: [past.stdout.trim()] });
  const answers = {};
  for (const { parent, localName, output } of LISTINGS)
    answers[localName] = toJson(
      output,
      await connection.client(parent)[localName]({ pageSize: 1_000, allOwners: true }),
    );
  connection.close();
  await past.stop();
  return answers;
}

/** For a command that has only the login file to go by. */
export const asLoggedIn = (sandbox: Sandbox) => ({
  env: { MUSTER_ADDRESS: "", XDG_STATE_HOME: sandbox.path("none"), XDG_CONFIG_HOME: sandbox.path("ada") },
});

/** The agent whose directory is recorded. */
export const startLabAgent = (muster: Muster, ...flags: string[]) =>
  muster.startAgent({
    node: "gpu-1",
    args: ["--cluster", "day", "--resource", "nvidia.com/gpu=2", ...flags],
  });
