import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import { quoted, Refusal } from "../refusal.js";
import { type Caller, EVERYONE } from "./caller.js";

export const VERBS = ["submit", "cancel", "preempt", "reprioritize", "watch"] as const;
export type Verb = (typeof VERBS)[number];

export function requireAdmin(caller: Caller, action: string): void {
  if (caller.role !== "admin") throw new Refusal("denied", `only an admin may ${action}`);
}

/** `jobOwner` is the owner of the job concerned, if there is one. The queue may have been deleted. */
export function isAllowed(caller: Caller, queue: Queue | undefined, verb: Verb, jobOwner?: string): boolean {
  if (caller.role !== "user") return caller.role === "admin";
  if (jobOwner === caller.user) return true;
  if (!queue) return false;
  const isCaller = (kind: string, name: string): boolean =>
    kind === "User" ? name === caller.user : name === EVERYONE || caller.groups.includes(name);
  return (
    queue.userOwners.some((name) => isCaller("User", name)) ||
    queue.groupOwners.some((name) => isCaller("Group", name)) ||
    queue.permissions.some(
      ({ subjects, verbs }) =>
        verbs.includes(verb) && subjects.some(({ kind, name }) => isCaller(kind, name)),
    )
  );
}

export function requireVerb(caller: Caller, queue: Queue | undefined, verb: Verb, jobOwner?: string): void {
  if (isAllowed(caller, queue, verb, jobOwner)) return;
  const where = queue ? `queue ${quoted(queue.name)}` : "this queue";
  throw new Refusal("denied", `${quoted(caller.user)} may not ${verb} in ${where}`);
}
