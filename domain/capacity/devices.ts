// A node's GPUs: which of them are out of service, and which a pod gets.
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Device, OutageSet } from "../../gen/muster/v1/capacity_pb.js";
import { add, amountOf, parseResources, type Resources, subtract } from "./resources.js";
import { type Capacity, markChanged, type Node, nodeKey } from "./state.js";

/** Stands for the whole node where a device's id is expected. */
export const WHOLE_NODE = "";
export const MAX_DEVICES = 1024;

export function deviceText({ id, index }: Pick<Device, "id" | "index">): string {
  return id === index ? `GPU ${index}` : `GPU ${index} (${id})`;
}

/** Takes an id or an index. */
export function findDevice<Found extends Pick<Device, "id" | "index">>(
  devices: readonly Found[],
  name: string,
): Found | undefined {
  return devices.find(({ id }) => id === name) ?? devices.find(({ index }) => index === name);
}

export function isOut(node: Node, { id, fault }: Device): boolean {
  return fault !== "" || node.outages?.has(id) === true;
}

/** Why the node takes no jobs although it is in contact and not drained, or "". */
export function ailmentOf({ spec, outages }: Node): string {
  return spec.unwell || (outages?.get(WHOLE_NODE)?.reason ?? "");
}

export function heldDevices({ allocations, spec }: Node): Set<Device | undefined> {
  return new Set(
    [...allocations].flatMap(({ devices = [] }) => devices.map((name) => findDevice(spec.devices, name))),
  );
}

/**
 * Sets the node's total to what it offers, less the devices that are out. One that a pod still holds counts until
 * that pod exits, or the pod would seem to hold one of the good ones.
 */
export function refit(capacity: Capacity, node: Node): void {
  const total = parseResources(node.spec.resources, "resources");
  const out = node.spec.devices.filter((device) => isOut(node, device));
  const held = out.length > 0 ? heldDevices(node) : undefined;
  for (const device of out) {
    if (!held?.has(device) && amountOf(total, device.resource) >= 1000n)
      subtract(total, new Map([[device.resource, 1000n]]));
  }
  for (const tally of [node.free, capacity.total]) {
    add(tally, total);
    subtract(tally, node.total);
  }
  node.total = total;
  markChanged(capacity, node);
}

/** Call when a device has had a success, or is given a new chance. */
export function clearRecord(node: Node, device: string): void {
  const record = node.records?.get(device);
  if (!record || record.failures === 0) return;
  record.failures = 0;
  record.era++;
}

export function setOutage(capacity: Capacity, { node: name, device, outage }: OutageSet): void {
  if (!name) return;
  const key = nodeKey(name);
  const outages = capacity.outages.get(key) ?? new Map();
  const untilMs = outage?.untilTime ? timestampMs(outage.untilTime) : Number.POSITIVE_INFINITY;
  if (outage) outages.set(device, { node: name, reason: outage.reason, untilMs });
  else outages.delete(device);
  if (outages.size > 0) capacity.outages.set(key, outages);
  else capacity.outages.delete(key);
  const node = capacity.nodes.get(key);
  if (!node) return;
  node.outages = capacity.outages.get(key);
  clearRecord(node, device);
  refit(capacity, node);
}

/**
 * The ids of the devices for a pod that will hold `holding`. Those whose latest runs failed come last.
 * `taken` has the devices of the other pods that are being placed with it, and gains these.
 */
export function pickDevices(node: Node, holding: Resources, taken: Set<Device>): string[] {
  if (node.spec.devices.length === 0) return [];
  const wanted = node.spec.devices.filter(({ resource }) => holding.has(resource));
  if (wanted.length === 0) return [];
  const held = heldDevices(node);
  const failures = ({ id }: Device): number => node.records?.get(id)?.failures ?? 0;
  const free = wanted
    .filter((device) => !held.has(device) && !taken.has(device) && !isOut(node, device))
    .sort((a, b) => failures(a) - failures(b));
  const left = new Map(holding);
  for (const device of free) {
    const millis = amountOf(left, device.resource);
    left.set(device.resource, millis - 1000n);
    if (millis > 0n) taken.add(device);
  }
  return wanted.filter((device) => taken.has(device) && free.includes(device)).map(({ id }) => id);
}
