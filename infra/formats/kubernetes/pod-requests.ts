import {
  add,
  amountOf,
  CPU,
  formatResources,
  parseResources,
  type Tally,
} from "../../../domain/capacity/resources.js";
import { invalid } from "../../../domain/refusal.js";
import type { Quantity } from "../../../gen/k8s.io/apimachinery/quantity_pb.js";
import type { Container, ResourceRequirements } from "../../../gen/k8s.io/core/container_pb.js";
import type { PodSpec } from "../../../gen/k8s.io/core/pod_pb.js";

const DEFAULT_CPU_MILLIS = 1000n;

/** Unlike the scheduler's tallies, this one keeps an amount of 0, which differs from none given. */
function amountsOf(quantities: Readonly<Record<string, Quantity>>, path: string): Tally {
  const texts = Object.entries(quantities).map(([name, { string }]) => [name, string] as const);
  const amounts = parseResources(Object.fromEntries(texts), path);
  return new Map(texts.map(([name]) => [name, amountOf(amounts, name)]));
}

/** A limit stands in for a missing request. A job is held to its request, so the two may not differ. */
function requestsOf(resources: ResourceRequirements | undefined, path: string): Tally {
  if (!resources) return new Map();
  const requests = amountsOf(resources.requests, `${path}.resources.requests`);
  for (const [name, limit] of amountsOf(resources.limits, `${path}.resources.limits`)) {
    if ((requests.get(name) ?? limit) !== limit) {
      const [asked, allowed] = [resources.requests[name]?.string, resources.limits[name]?.string];
      const problem = `the limit (${allowed}) must equal the request (${asked}); give one, or make them the same`;
      throw invalid(`${path}.resources.limits.${name}`, problem);
    }
    requests.set(name, limit);
  }
  return requests;
}

export function raise(peak: Tally, amounts: Tally): void {
  for (const [name, millis] of amounts) if (millis >= amountOf(peak, name)) peak.set(name, millis);
}

/** An init container that stays up beside the main ones. */
export function isSidecar(container: Container): boolean {
  return container.restartPolicy === "Always";
}

/** The most that the pod holds at any moment, plus its overhead, as Kubernetes counts it. */
export function podRequests(spec: PodSpec, path: string): Record<string, string> {
  const peak: Tally = new Map();
  const running: Tally = new Map();
  for (const [index, container] of spec.initContainers.entries()) {
    const during = isSidecar(container) ? running : new Map(running);
    add(during, requestsOf(container.resources, `${path}.initContainers[${index}]`));
    raise(peak, during);
  }
  for (const [index, container] of spec.containers.entries()) {
    add(running, requestsOf(container.resources, `${path}.containers[${index}]`));
  }
  raise(peak, running);
  raise(peak, requestsOf(spec.resources, path));
  if (!peak.has(CPU)) peak.set(CPU, DEFAULT_CPU_MILLIS);
  add(peak, amountsOf(spec.overhead, `${path}.overhead`));
  return formatResources(peak);
}
