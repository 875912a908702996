import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { JobSpec } from "../../gen/muster/v1/spec_pb.js";
import type { Caller } from "../access/caller.js";
import { CLASS_PREFIX, requirePrivilege } from "../access/permissions.js";
import { quoted } from "../refusal.js";
import { classRule, DEFAULT_CLASS } from "./classes.js";
import type { Jobs } from "./state.js";

/** A class above the default preempts ordinary jobs. */
export function requireClassGrant({ classes }: Jobs, caller: Caller, queue: Queue, spec: JobSpec): void {
  const name = spec.priorityClass;
  const rule = classes.get(name);
  if (rule && rule.priority > classRule(classes, DEFAULT_CLASS).priority)
    requirePrivilege(caller, queue, `${CLASS_PREFIX}${name}`, `use the priority class ${quoted(name)}`);
}
