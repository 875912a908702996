import { isAllowed } from "../../../domain/access/permissions.js";
import { someText } from "./format.js";
import { api, visitor } from "./session.js";

const MAX_QUEUES_NAMED = 3;

interface Listing {
  /** Such as "jobs". */
  readonly noun: string;
  readonly rows: number;
  readonly queue?: string;
  readonly owner?: string;
}

/** What the visitor's token keeps from a list that is empty or asks for others' work, or "" if nothing. */
export async function readUnseen(
  { noun, rows, queue, owner }: Listing,
  call: { signal: AbortSignal },
): Promise<string> {
  const caller = visitor();
  if (caller.role === "admin" || owner === caller.user || (rows > 0 && !queue && !owner)) return "";
  const { queues } = await api.queues.listQueues({}, call);
  const hidden = queues
    .flatMap((status) => status.queue ?? [])
    .filter((each) => (!queue || each.name === queue) && !isAllowed(caller, each, "watch"))
    .map(({ name }) => name);
  if (hidden.length === 0) return "";
  const where = `${hidden.length === 1 ? "queue" : "queues"} ${someText(hidden, MAX_QUEUES_NAMED)}`;
  return `You may not watch ${where}, so other people's ${noun} there are not listed.`;
}
