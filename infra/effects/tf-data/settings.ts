import type { Patience } from "../../../domain/tf-data/clean-up.js";

export interface TfDataSettings extends Patience {
  /** For static sharding. If there is one, no other worker of today's protocol may join. */
  readonly workerList: readonly string[];
  readonly workerTimeoutMs: number;
  /** An epoch may end although elements were lost. */
  readonly allowLoss: boolean;
  /** What the legacy protocol's GetVersion answers. */
  readonly legacyVersion: number;
}

const MINUTE_MS = 60_000;

export const DEFAULT_TF_DATA_SETTINGS: TfDataSettings = {
  workerList: [],
  // Four of TensorFlow's heartbeats.
  workerTimeoutMs: 2 * MINUTE_MS,
  clientTimeoutMs: 5 * MINUTE_MS,
  retentionMs: 7 * 24 * 60 * MINUTE_MS,
  allowLoss: false,
  legacyVersion: 3,
};
