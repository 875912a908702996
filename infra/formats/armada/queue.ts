import { create, equals } from "@bufbuild/protobuf";
import { invalid } from "../../../domain/refusal.js";
import {
  type Queue as ArmadaQueue,
  QueueSchema as ArmadaQueueSchema,
  type PriorityClassResourceLimits,
  type Queue_Permissions,
  Queue_PermissionsSchema,
} from "../../../gen/armada/queue_pb.js";
import { type Queue, QueueSchema } from "../../../gen/muster/v1/queue_pb.js";
import { childPath } from "../kubernetes/tree.js";

/** Armada divides capacity into pools. Muster has one. */
export const POOL = "default";

const OWNER_VERBS = ["submit", "cancel", "preempt", "reprioritize", "watch"];

/** Today's clients see owners only as a permission. */
function ownersPermission({ userOwners, groupOwners }: Queue | ArmadaQueue): Queue_Permissions {
  const subjects = [
    ...userOwners.map((name) => ({ kind: "User", name })),
    ...groupOwners.map((name) => ({ kind: "Group", name })),
  ];
  return create(Queue_PermissionsSchema, { subjects, verbs: OWNER_VERBS });
}

function plain({ subjects, verbs }: Queue_Permissions | Queue["permissions"][number]): {
  subjects: { kind: string; name: string }[];
  verbs: string[];
} {
  return { subjects: subjects.map(({ kind, name }) => ({ kind, name })), verbs };
}

function fractionsOf(limits: PriorityClassResourceLimits, path: string): Record<string, number> {
  const pools = limits.maximumResourceFractionByPool;
  const other = Object.keys(pools).find((pool) => pool !== POOL);
  if (other !== undefined) {
    throw invalid(
      childPath(`${path}.maximumResourceFractionByPool`, other),
      `Muster has one pool, "${POOL}"`,
    );
  }
  return { ...limits.maximumResourceFraction, ...pools[POOL]?.maximumResourceFraction };
}

function oldLabels(labels: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    labels.map((label, index) => {
      const [, key, value] = /^([^=]+)=(.*)$/s.exec(label) ?? [];
      if (key === undefined) throw invalid(`labelsDeprecated[${index}]`, "expected KEY=VALUE");
      return [key, value ?? ""];
    }),
  );
}

export function toQueue(queue: ArmadaQueue): Queue {
  const { name, priorityFactor, userOwners, groupOwners, resourceLimits, cordoned } = queue;
  if (!(priorityFactor >= 1)) throw invalid("priorityFactor", `must be at least 1, not ${priorityFactor}`);
  if (queue.retryPolicies.length > 0) {
    throw invalid("retryPolicies", "Muster has no retry policies; give a job its retries with `--retries`");
  }
  // A queue that was read and is now written back must not gain a copy of its owners.
  const owners = ownersPermission(queue);
  const permissions = queue.permissions.filter((each) => !equals(Queue_PermissionsSchema, each, owners));
  const classLimits = Object.entries(queue.resourceLimitsByPriorityClassName).map(([name, limits]) => [
    name,
    { fractions: fractionsOf(limits, childPath("resourceLimitsByPriorityClassName", name)) },
  ]);
  return create(QueueSchema, {
    name,
    priorityFactor,
    userOwners,
    groupOwners,
    resourceLimits,
    cordoned,
    permissions: permissions.map(plain),
    classLimits: Object.fromEntries(classLimits),
    labels: { ...oldLabels(queue.labelsDeprecated), ...queue.labels },
  });
}

export function fromQueue(queue: Queue): ArmadaQueue {
  const { name, priorityFactor, userOwners, groupOwners, resourceLimits, cordoned, labels } = queue;
  const owners = ownersPermission(queue);
  const classLimits = Object.entries(queue.classLimits).map(([name, { fractions }]) => [
    name,
    { maximumResourceFraction: fractions },
  ]);
  return create(ArmadaQueueSchema, {
    name,
    priorityFactor,
    userOwners,
    groupOwners,
    resourceLimits,
    cordoned,
    labels,
    permissions: [...queue.permissions.map(plain), ...(owners.subjects.length > 0 ? [owners] : [])],
    resourceLimitsByPriorityClassName: Object.fromEntries(classLimits),
  });
}
