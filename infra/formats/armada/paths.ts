import type { JobSubmitRequestItem } from "../../../gen/armada/job_pb.js";
import { REQUIRED_TERMS } from "../kubernetes/pod.js";

export function podPath(item: JobSubmitRequestItem, index: number): string {
  return item.podSpec ? "podSpec" : `podSpecs[${index}]`;
}

type Rewrite = readonly [RegExp, string];

function rewrite(path: string, rewrites: readonly Rewrite[]): string {
  return rewrites.reduce((text, [from, to]) => text.replace(from, to), path);
}

const IN_POD: readonly Rewrite[] = [
  [/^\.requests/, ".containers[0].resources.requests"],
  [/^\.nodeAffinity/, `.${REQUIRED_TERMS}`],
  [/\]\.requirements\[/, "].matchExpressions["],
  [/^\.deadlineSeconds/, ".activeDeadlineSeconds"],
  [/^\.graceSeconds/, ".terminationGracePeriodSeconds"],
  [/^\.kubernetesSpec/, ""],
];

const IN_SPEC: readonly Rewrite[] = [
  [/^\.gang\.size/, ".annotations.armadaproject.io/gangCardinality"],
  [/^\.gang\.uniformityLabel/, ".annotations.armadaproject.io/gangNodeUniformityLabel"],
  [/^\.gang(\.id)?/, ".annotations.armadaproject.io/gangId"],
  [/^\.externalUri/, ".externalJobUri"],
  [/^\.pods$/, ".podSpecs"],
  [/^\.origin.*/, ""],
];

function pathInItem(item: JobSubmitRequestItem, field: string): string {
  const inSpec = field.replace(/^\.spec/, "");
  const [, list, index, rest = ""] = /^\.(pods|exposures)\[(\d+)\](.*)$/s.exec(inSpec) ?? [];
  if (list === "pods") return `.${podPath(item, Number(index))}${rewrite(rest, IN_POD)}`;
  if (list === "exposures") {
    const service = Number(index) - item.ingress.length;
    return service < 0 ? `.ingress[${index}]${rest}` : `.services[${service}]${rest}`;
  }
  if (inSpec === ".priorityClass") return `.${podPath(item, 0)}.priorityClassName`;
  if (inSpec === ".name") return `.${podPath(item, 0)}.containers[0].name`;
  return rewrite(inSpec, IN_SPEC);
}

/** Where a field of a NewJob, such as `.spec.pods[0]`, came from in the request whose item is at `path`. */
export function armadaJobPath(item: JobSubmitRequestItem, path: string, field: string): string {
  if (field === ".queue") return "queue";
  if (field === ".jobSet") return "jobSetId";
  return path + pathInItem(item, field);
}

/** Where a field of Muster's Queue, such as `.classLimits`, is in Armada's. */
export function armadaQueuePath(field: string): string {
  return rewrite(field, [
    [/^\.classLimits/, ".resourceLimitsByPriorityClassName"],
    [/\.fractions/, ".maximumResourceFraction"],
    [/^\./, ""],
  ]);
}
