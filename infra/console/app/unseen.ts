import { isAllowed } from "../../../domain/access/permissions.js";
import { someText } from "./format.js";
import { api, visitor } from "./session.js";

const MAX_QUEUES_NAMED = 3;

interface Listing {
  /** Such as "jobs". */
  readonly noun: string;
  readonly queue?: string;
  readonly owner?: string;
}

/** What the visitor's token keeps from a list, or "" if nothing. */
export async function readUnseen(
  { noun, queue, owner }: Listing,
  call: { signal: AbortSignal },
): Promise<string> {
  const caller = visitor();
  if (caller.role === "admin" || owner === caller.user) return "";
  const { queues } = await api.queues.listQueues({}, call);
  const hidden = queues
    .flatMap((status) => status.queue ?? [])
    .filter((each) => (!queue || each.name === queue) && !isAllowed(caller, each, "watch"))
    .map(({ name }) => name);
  if (hidden.length === 0) return "";
  const where = `${hidden.length === 1 ? "queue" : "queues"} ${someText(hidden, MAX_QUEUES_NAMED)}`;
  return `Your own ${noun} are never hidden. Other people's are left out in ${where}, which you may not watch.`;
}
