import type { Transport } from "@connectrpc/connect";
import type { PodHook } from "../executor.js";
import type { GpuOptions } from "../gpus/gpus.js";
import type { ImageOptions } from "../images/images.js";
import type { FenceOptions } from "./fence.js";
import type { NodeOptions } from "./node.js";

export interface ProcessOptions
  extends NodeOptions,
    ImageOptions,
    Omit<GpuOptions, "resources">,
    FenceOptions {
  /** How much of the end of each stream is kept, at least. */
  readonly outputLimitBytes?: number;
  /** How long a finished pod's output is kept. */
  readonly keepOutputMs?: number;
  readonly hooks?: readonly PodHook[];
  /** To the server, which has the directories that jobs come with. */
  readonly transport?: Transport;
  /** "submitter", "self" or a Unix user. */
  readonly runAs?: string;
  /** The cgroup in which to make one for each pod. */
  readonly cgroup?: string;
}
