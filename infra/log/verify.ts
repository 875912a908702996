import { type Log, LogDamaged, START } from "./log.js";

/** The end of a log at some moment. Its hash covers every batch up to there. */
export interface Head {
  readonly position: number;
  readonly hash: string;
}

export const headText = ({ position, hash }: Head): string => `${position}:${hash}`;

export function headOf(text: string): Head | undefined {
  const [, position, hash] = /^([1-9]\d{0,14}):([0-9a-f]{64})$/.exec(text.trim().toLowerCase()) ?? [];
  return hash ? { position: Number(position), hash } : undefined;
}

/**
 * Reads the whole log, which checks its chain. The chain alone cannot show that its end was cut off, or that
 * all from some point on was written anew: only a head that was saved elsewhere can. Throws `LogDamaged`.
 */
export async function verifyLog(
  log: Pick<Log, "read">,
  saved: readonly Head[] = [],
): Promise<{ head: Head; events: number }> {
  const ahead = saved.toSorted((a, b) => b.position - a.position);
  let [head, events]: [Head, number] = [START, 0];
  let sound = 0;
  for await (const commit of log.read(START)) {
    head = commit.end;
    events += commit.events.length;
    for (let next = ahead.at(-1); next && next.position <= head.position; next = ahead.at(-1)) {
      if (headText(next) !== headText(head)) {
        throw new LogDamaged(
          `The log does not have the saved head at position ${next.position}: ` +
            `something from position ${sound + 1} to there was replaced, or the head is another log's`,
        );
      }
      sound = next.position;
      ahead.pop();
    }
  }
  const [lost] = ahead;
  if (!lost) return { head, events };
  throw new LogDamaged(
    `The log ends at position ${head.position}, but the saved head is at ${lost.position}: its tail was cut off`,
  );
}
