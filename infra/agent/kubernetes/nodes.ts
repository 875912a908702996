import { create } from "@bufbuild/protobuf";
import type { V1Node, V1Pod, V1PodSpec, V1ResourceRequirements } from "@kubernetes/client-node";
import {
  add,
  amountOf,
  formatResources,
  parseResources,
  subtract,
  type Tally,
} from "../../../domain/capacity/resources.js";
import { ImageSupport, type NodeSpec, NodeSpecSchema } from "../../../gen/muster/v1/capacity_pb.js";
import { raise } from "../../formats/kubernetes/pod-requests.js";
import { keyOf } from "./reflector.js";
import { hasEnded } from "./status.js";

function requestsIn(resources: V1ResourceRequirements | undefined): Tally {
  return parseResources(resources?.requests ?? {}, "requests");
}

/** What Kubernetes' scheduler sets aside for a pod. The API server has already filled in requests from limits. */
export function heldBy({ containers, initContainers = [], resources, overhead }: V1PodSpec): Tally {
  const peak: Tally = new Map();
  const running: Tally = new Map();
  for (const container of initContainers) {
    const during = container.restartPolicy === "Always" ? running : new Map(running);
    add(during, requestsIn(container.resources));
    raise(peak, during);
  }
  for (const container of containers) add(running, requestsIn(container.resources));
  raise(peak, running);
  raise(peak, requestsIn(resources));
  add(peak, parseResources(overhead ?? {}, "overhead"));
  return peak;
}

/** The cluster's nodes, and what is held on them. */
export class Inventory {
  readonly #nodes = new Map<string, NodeSpec>();
  readonly #held = new Map<string, { readonly node: string; readonly amounts: Tally }>();

  constructor(private readonly labels: Readonly<Record<string, string>> = {}) {}

  setNode(node: V1Node): void {
    const { metadata, spec, status } = node;
    const { pods, ...resources } = status?.allocatable ?? {};
    const isReady = status?.conditions?.some((each) => each.type === "Ready" && each.status === "True");
    const described = create(NodeSpecSchema, {
      name: metadata?.name,
      host: status?.addresses?.find(({ type }) => type === "InternalIP")?.address ?? metadata?.name,
      resources,
      maxPods:
        pods === undefined
          ? undefined
          : Number(amountOf(parseResources({ pods }, "allocatable"), "pods") / 1000n),
      labels: { ...metadata?.labels, ...this.labels },
      taints: spec?.taints?.map(({ key, value, effect }) => ({ key, value, effect })),
      executor: "kubernetes",
      enforcement: "kubernetes",
      images: ImageSupport.REQUIRED,
      unschedulable: spec?.unschedulable || !isReady,
    });
    this.#nodes.set(keyOf(node), described);
  }

  removeNode(key: string): void {
    this.#nodes.delete(key);
  }

  setPod(pod: V1Pod): void {
    if (!pod.spec?.nodeName || hasEnded(pod)) this.removePod(keyOf(pod));
    else this.#held.set(keyOf(pod), { node: pod.spec.nodeName, amounts: heldBy(pod.spec) });
  }

  removePod(key: string): void {
    this.#held.delete(key);
  }

  /** Each node offers what other pods leave of it. The server itself counts those that are `own`. */
  offer(own: { has(key: string): boolean }): NodeSpec[] {
    const nodes = [...this.#nodes.values()];
    const free = new Map(
      nodes.map(({ name, resources }) => [name, parseResources(resources, "allocatable")]),
    );
    const others = new Map<string, number>();
    for (const [key, { node, amounts }] of this.#held) {
      const tally = free.get(node);
      if (!tally || own.has(key)) continue;
      subtract(tally, amounts);
      others.set(node, (others.get(node) ?? 0) + 1);
    }
    return nodes.map((node) => {
      const left = [...(free.get(node.name) ?? [])].filter(([, millis]) => millis > 0n);
      const maxPods = node.maxPods && Math.max(0, node.maxPods - (others.get(node.name) ?? 0));
      return { ...node, resources: formatResources(new Map(left)), maxPods };
    });
  }
}
