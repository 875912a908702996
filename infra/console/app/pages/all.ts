import type { FunctionComponent } from "preact";
import { AuditPage } from "./audit.js";
import { ClustersPage } from "./clusters.js";
import { CoordinatorPage, CoordinatorsPage } from "./coordinators.js";
import { JobPage } from "./job.js";
import { JobSetPage } from "./job-set.js";
import { JobsPage } from "./jobs.js";
import { NodePage } from "./node.js";
import { NodesPage } from "./nodes.js";
import { QueuesPage } from "./queues.js";
import { ReservationPage } from "./reservation.js";
import { ReservationsPage } from "./reservations.js";
import { IterationPage, IterationsPage } from "./tf-data.js";

interface Section {
  readonly path: string;
  readonly name: string;
  /** The outline of its icon, on a 16 by 16 grid. */
  readonly icon: string;
  readonly list: FunctionComponent;
  readonly one?: FunctionComponent;
  /** Pages whose names stand where an id would. */
  readonly named?: ReadonlyMap<string, FunctionComponent>;
}

export const SECTIONS: readonly Section[] = [
  { path: "queues", name: "Queues", icon: "M2 4h12M2 8h8M2 12h5", list: QueuesPage },
  {
    path: "jobs",
    name: "Jobs",
    icon: "M4 2.5v11l9-5.5z",
    list: JobsPage,
    one: JobPage,
    named: new Map([["set", JobSetPage]]),
  },
  {
    path: "nodes",
    name: "Nodes",
    icon: "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.1M4.5 11.25h.1",
    list: NodesPage,
    one: NodePage,
  },
  {
    path: "clusters",
    name: "Clusters",
    icon: "M6 2h4v4H6zM2 10h4v4H2zM10 10h4v4h-4zM8 6v2M4 10V8h8v2",
    list: ClustersPage,
  },
  {
    path: "reservations",
    name: "Reservations",
    icon: "M4 2h8v12l-4-3-4 3z",
    list: ReservationsPage,
    one: ReservationPage,
  },
  {
    path: "coordinators",
    name: "Coordinators",
    icon: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
    list: CoordinatorsPage,
    one: CoordinatorPage,
  },
  {
    path: "tf-data",
    name: "tf.data",
    icon: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
    list: IterationsPage,
    one: IterationPage,
  },
  { path: "audit", name: "Audit", icon: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 5v3l2 2", list: AuditPage },
];
