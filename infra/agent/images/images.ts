import { existsSync } from "node:fs";
import { RUNTIME_LABEL } from "../../../domain/capacity/obstacles.js";
import { ImageSupport, type NodeSpec } from "../../../gen/muster/v1/capacity_pb.js";
import type { Logger } from "../../support/logger.js";
import { isEngine } from "./box.js";
import { removeStrays } from "./engine.js";
import { checkMountable } from "./mounts.js";
import { findRuntime, type Runtime, type RuntimeChoice } from "./runtime.js";

export interface ImageOptions {
  readonly ignoreImages?: boolean;
  /** "none" by default. */
  readonly runtime?: RuntimeChoice;
  /** Directories of the node that every container gets. */
  readonly mounts?: readonly string[];
  readonly logger: Logger;
}

/** What a node does with images. An engine may take seconds to answer, and host jobs do not wait for that. */
export class Images {
  runtime: Runtime | undefined;
  readonly mounts: readonly string[];
  /** Resolves once `runtime` is known, and rejects if the one that was named does not work. */
  readonly settled: Promise<void>;

  private constructor(private readonly options: ImageOptions) {
    this.mounts = (options.mounts ?? []).map(checkMountable);
    const missing = this.mounts.find((path) => !existsSync(path));
    if (missing) throw new Error(`--mount ${missing} does not exist`);
    this.settled = findRuntime((!options.ignoreImages && options.runtime) || "none").then((runtime) => {
      this.runtime = runtime;
      if (runtime) options.logger.info({ runtime: runtime.path }, "the node runs images");
    });
  }

  static async open(options: ImageOptions): Promise<Images> {
    const images = new Images(options);
    if (options.runtime !== "auto") await images.settled;
    return images;
  }

  /** Its part of the node's spec. */
  describe(labels: NodeSpec["labels"] = {}): Pick<NodeSpec, "images" | "labels"> {
    const { runtime, options } = this;
    if (runtime)
      return { images: ImageSupport.OPTIONAL, labels: { ...labels, [RUNTIME_LABEL]: runtime.name } };
    return { images: options.ignoreImages ? ImageSupport.IGNORED : ImageSupport.UNSPECIFIED, labels };
  }

  /** Calls `changed` once a runtime is found, and removes the containers that no live pod has. */
  async announce(tagPrefix: string, liveTags: () => string[], changed: () => void): Promise<void> {
    const wasKnown = this.runtime !== undefined;
    await this.settled;
    if (this.runtime && !wasKnown) changed();
    if (!this.runtime || !isEngine(this.runtime)) return;
    await removeStrays(this.runtime, tagPrefix, liveTags).catch((err: unknown) =>
      this.options.logger.warn({ err }, "containers of earlier jobs were not removed"),
    );
  }
}
