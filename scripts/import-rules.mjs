// Which folder may import which. `npm run lint` holds every source file to this table, and forbids cycles.

const areas = (...names) => names.map((name) => `domain/${name}`);

/**
 * From the top floor down. A folder imports only itself and the floors below it, so never its neighbours.
 * A file belongs to the longest entry that its path starts with.
 */
export const FLOORS = [
  ["cmd"],
  ["cmd/server", "cmd/log", "cmd/completion"],
  ["cmd/jobs"],
  [
    "cmd/clusters",
    "cmd/coordinators",
    "cmd/nodes",
    "cmd/queues",
    "cmd/reservations",
    "cmd/simulate",
    "cmd/tf-data",
    "cmd/tokens",
  ],
  ["cmd/support"],
  ["infra/server"],
  ["infra/doors", "infra/agent", "infra/console"],
  ["infra/operations"],
  ["infra/effects"],
  ["infra/relay"],
  ["infra/rpc", "infra/client"],
  ["infra/engine"],
  ["infra/log", "infra/formats"],
  ["infra/support"],
  ["projections"],
  ["domain/workflows"],
  areas("jobs", "federation", "reservations", "coordination", "tf-data"),
  ["domain/capacity"],
  // What every area shares: callers and permissions, decisions, refusals, and the wire encoding.
  ["domain"],
];

const PURE = ["gen/muster/", "@bufbuild/protobuf", "node:crypto", "jsep"];

/** These folders do no I/O of their own and know no door's wire types: outside FLOORS, they import only this. */
export const OUTSIDE = {
  domain: PURE,
  // A pod's spec may carry Kubernetes' own, whose values must be hidden too.
  "domain/access": [...PURE, "gen/k8s.io/"],
  projections: [...PURE, "better-sqlite3", "node:module"],
};
