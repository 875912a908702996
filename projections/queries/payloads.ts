import type { Views } from "../views.js";

/** Until when a job last needed the payload: infinity if one does now, and undefined if none ever did. */
export function neededUntilMs(views: Views, key: string): number | undefined {
  if (views.get("SELECT 1 FROM payload_needs WHERE key = ? LIMIT 1", key)) return Number.POSITIVE_INFINITY;
  return views.get<{ ms: number }>("SELECT end_ms AS ms FROM payload_ends WHERE key = ?", key)?.ms;
}
