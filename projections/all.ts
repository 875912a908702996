import { allocationsProjection } from "./allocations.js";
import { clustersProjection } from "./clusters.js";
import { coordinatorsProjection } from "./coordinators.js";
import { jobCountsProjection } from "./job-counts.js";
import { jobsProjection } from "./jobs.js";
import { nodesProjection } from "./nodes.js";
import { payloadsProjection } from "./payloads.js";
import type { Projection } from "./projection.js";
import { queuesProjection } from "./queues.js";
import { reservationHoldsProjection } from "./reservation-holds.js";
import { reservationOperationsProjection } from "./reservation-operations.js";
import { reservationsProjection } from "./reservations.js";
import { restoresProjection } from "./restores.js";
import { runsProjection } from "./runs.js";
import { stagingProjection } from "./staging.js";
import { tfDataProjection } from "./tf-data.js";
import { tfDataDatasetsProjection } from "./tf-data-datasets.js";
import { tokensProjection } from "./tokens.js";

/** Each sees the tags that those before it have set. */
export const PROJECTIONS: readonly Projection[] = [
  jobCountsProjection,
  stagingProjection,
  jobsProjection,
  allocationsProjection,
  runsProjection,
  payloadsProjection,
  queuesProjection,
  reservationsProjection,
  reservationHoldsProjection,
  reservationOperationsProjection,
  tokensProjection,
  restoresProjection,
  tfDataDatasetsProjection,
  tfDataProjection,
  nodesProjection,
  coordinatorsProjection,
  clustersProjection,
];
