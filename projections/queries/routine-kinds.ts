/** The kinds of event that come in floods and seldom matter. The audit folds them unless asked not to. */
export const ROUTINE_KINDS: ReadonlySet<string> = new Set([
  // Capacity.
  "agentsHeard",
  // Large submits.
  "jobsStaged",
  // Federation.
  "clusterStateUpdated",
  // tf.data.
  "tfDataSplitIssued",
  "tfDataSplitsIssued",
  "tfDataSplitsSettled",
  "tfDataSplitsExhausted",
  "tfDataGraphPieceStored",
  // Coordination.
  "taskRegistered",
  "taskLeft",
  "tasksHeard",
  "pollingBegan",
  "barrierOpened",
  "taskArrived",
  "keySet",
  "keyDeleted",
]);
