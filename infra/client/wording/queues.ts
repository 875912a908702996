// How the command line and the console speak of queues.
import { percentText } from "../../../domain/text.js";
import type { Queue, ResourceLimits } from "../../../gen/muster/v1/queue_pb.js";

export function limitsText({ fractions = {}, amounts = {} }: Partial<ResourceLimits> = {}): string {
  const shares = Object.entries(fractions).map(([name, share]) => [name, percentText(share)]);
  return [...Object.entries(amounts), ...shares].map((pair) => pair.join("=")).join(",");
}

export function ownLimitsText(queue: Queue | undefined): string {
  return queue ? limitsText({ fractions: queue.resourceLimits, amounts: queue.amountLimits }) : "";
}

export function classLimitTexts(queue: Queue): string[] {
  return Object.entries(queue.classLimits).map(([name, limits]) => `${limitsText(limits)} for class ${name}`);
}
