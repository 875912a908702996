import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import { quoted, Refusal } from "../refusal.js";
import { type Caller, EVERYONE } from "./caller.js";

export const VERBS = ["submit", "cancel", "preempt", "reprioritize", "watch"] as const;
export type Verb = (typeof VERBS)[number];

export const RESERVE = "reserve";
export const CLASS_PREFIX = "class:";
/** These take capacity from other queues, so owning a queue does not give them. */
export type Privilege = typeof RESERVE | `${typeof CLASS_PREFIX}${string}`;

export function requireAdmin(caller: Caller, action: string): void {
  if (caller.role !== "admin") throw new Refusal("denied", `only an admin may ${action}`);
}

/** `jobOwner` is the owner of the job concerned, if there is one. The queue may have been deleted. */
export function isAllowed(caller: Caller, queue: Queue | undefined, verb: Verb, jobOwner?: string): boolean {
  if (caller.role !== "user") return caller.role === "admin";
  if (jobOwner === caller.user) return true;
  if (!queue) return false;
  return (
    queue.userOwners.includes(caller.user) ||
    queue.groupOwners.some((name) => isInGroup(caller, name)) ||
    isGranted(caller, queue, verb)
  );
}

function isInGroup(caller: Caller, name: string): boolean {
  return name === EVERYONE || caller.groups.includes(name);
}

function isGranted(caller: Caller, { permissions }: Queue, verb: Verb | Privilege): boolean {
  return permissions.some(
    ({ subjects, verbs }) =>
      verbs.includes(verb) &&
      subjects.some(({ kind, name }) => (kind === "User" ? name === caller.user : isInGroup(caller, name))),
  );
}

export function requirePrivilege(caller: Caller, queue: Queue, privilege: Privilege, action: string): void {
  if (caller.role === "admin" || isGranted(caller, queue, privilege)) return;
  const remedy = `muster queue update ${queue.name} --grant user:${caller.user}=${privilege}`;
  throw new Refusal(
    "denied",
    `${quoted(caller.user)} may not ${action} without a grant. An admin gives it with: ${remedy}`,
  );
}

export function requireVerb(
  caller: Caller,
  queue: Queue | undefined,
  verb: Verb,
  jobOwner?: string,
  command?: string,
): void {
  if (isAllowed(caller, queue, verb, jobOwner)) return;
  const where = queue ? `queue ${quoted(queue.name)}` : "this queue";
  const action = command
    ? `${command} another's job in ${where}, which takes the right to ${verb}`
    : `${verb} in ${where}${jobOwner ? ", and this is another user's" : ""}`;
  throw new Refusal("denied", `${quoted(caller.user)} may not ${action}`);
}
