// What the package's two entry points share. Nothing here needs Node.

import { type Client, createClient, type Transport } from "@connectrpc/connect";
import { CellService } from "../../gen/muster/v1/cell_pb.js";
import { ClusterService } from "../../gen/muster/v1/cluster_service_pb.js";
import { CoordinatorService } from "../../gen/muster/v1/coordinator_service_pb.js";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { LogService } from "../../gen/muster/v1/log_service_pb.js";
import { NodeService } from "../../gen/muster/v1/node_service_pb.js";
import { PayloadService } from "../../gen/muster/v1/payload_service_pb.js";
import { QueueService } from "../../gen/muster/v1/queue_service_pb.js";
import { ReservationService } from "../../gen/muster/v1/reservation_service_pb.js";
import { SessionService } from "../../gen/muster/v1/session_service_pb.js";
import { TfDataService } from "../../gen/muster/v1/tf_data_service_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import { UsageService } from "../../gen/muster/v1/usage_service_pb.js";

export const SERVICES = {
  jobs: JobService,
  payloads: PayloadService,
  sessions: SessionService,
  queues: QueueService,
  nodes: NodeService,
  clusters: ClusterService,
  cell: CellService,
  log: LogService,
  usage: UsageService,
  tokens: TokenService,
  reservations: ReservationService,
  coordinators: CoordinatorService,
  tfData: TfDataService,
};

/** A typed client for each of Muster's services. Each call is sent once. */
export type Services = { readonly [Name in keyof typeof SERVICES]: Client<(typeof SERVICES)[Name]> } & {
  /** For `createClient`, with any other service that the server has. */
  readonly transport: Transport;
};

export function servicesOver(transport: Transport): Services {
  const clients = Object.entries(SERVICES).map(([name, service]) => [name, createClient(service, transport)]);
  return { ...Object.fromEntries(clients), transport };
}
