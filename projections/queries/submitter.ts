import { isBuiltInAdmin } from "../../domain/access/caller.js";
import { Role } from "../../gen/muster/v1/access_pb.js";
import type { Views } from "../views.js";
import { eventsOfJob } from "./events.js";
import type { JobRow } from "./job-list.js";
import { findToken } from "./tokens.js";

/** Whether the job counts as an admin's now, and the token with which its owner last submitted it. */
export function submitterOf(views: Views, { job, owner }: JobRow): { byAdmin: boolean; tokenId: string } {
  let tokenId = "";
  let byAdmin: boolean | undefined;
  for (const event of eventsOfJob(views, job)) {
    if (event.area.case !== "jobs" || event.area.value.kind.case !== "jobSubmitted") continue;
    if (event.actor === owner) tokenId = event.tokenId;
    byAdmin = event.area.value.kind.value.byAdmin;
  }
  // 0.1.0 did not record it.
  byAdmin ??= isBuiltInAdmin(owner) || findToken(views, tokenId)?.token.role === Role.ADMIN;
  return { byAdmin, tokenId };
}
