import { nodeKey } from "../../domain/capacity/state.js";
import type { NodeName } from "../../gen/muster/v1/capacity_pb.js";
import type { Job } from "../../gen/muster/v1/job_service_pb.js";
import type { Views } from "../views.js";
import { isOutOfContact } from "./nodes.js";

/** Which nodes are out of contact. Each is looked up once, until `moveTo`. */
export class Contacts {
  readonly #nodes = new Map<string, { readonly node: NodeName; isOut: boolean }>();

  constructor(private readonly views: Views) {}

  /** Sets `outOfContact`, which holds only for a live pod of the job's last run. */
  mark({ runs }: Job, at: number): void {
    for (const run of runs) {
      for (const pod of run.pods)
        pod.outOfContact = run === runs.at(-1) && !pod.exit && !!pod.node && this.#isOut(pod.node, at);
    }
  }

  /** Says whether any node that has been looked up is in another state at that position. */
  moveTo(at: number): boolean {
    let hasChanged = false;
    for (const known of this.#nodes.values()) {
      const isOut = isOutOfContact(this.views, known.node, at);
      hasChanged ||= isOut !== known.isOut;
      known.isOut = isOut;
    }
    return hasChanged;
  }

  #isOut(node: NodeName, at: number): boolean {
    const key = nodeKey(node);
    const known = this.#nodes.get(key) ?? { node, isOut: isOutOfContact(this.views, node, at) };
    this.#nodes.set(key, known);
    return known.isOut;
  }
}
