import type { LogEntry } from "../../gen/muster/v1/log_service_pb.js";
import { timeText } from "../../infra/support/time.js";

const ACTOR_WIDTH = 18;
/** While following, a flood that nothing interrupts still shows this often. */
const LONGEST_HOLD_MS = 5_000;

function foldedText({ folded }: LogEntry): string | undefined {
  const counts = Object.entries(folded);
  if (counts.reduce((sum, [, count]) => sum + count, 0) < 2) return undefined;
  return `(folded: ${counts.map(([kind, count]) => `${count} ${kind}`).join(", ")})`;
}

export function entryLine(entry: LogEntry): string[] {
  const { position, event, summary } = entry;
  const folded = foldedText(entry);
  const actor = folded ? "-" : (event?.actor ?? "");
  return [
    `${String(position).padStart(7)}  ${timeText(event?.time)}  ${actor.padEnd(ACTOR_WIDTH)}  ${folded ?? summary}`,
  ];
}

/** The server folds within a page. This joins the folds of neighbouring pages. */
export async function* joinFolds(entries: AsyncIterable<LogEntry>): AsyncGenerator<LogEntry> {
  const iterator = entries[Symbol.asyncIterator]();
  let held: LogEntry | undefined;
  let due: Promise<"due"> | undefined;
  for (let next = iterator.next(); ; ) {
    const step = await (due ? Promise.race([next, due]) : next);
    const routine = step !== "due" && !step.done && Object.keys(step.value.folded).length > 0;
    if (held && !routine) {
      yield held;
      [held, due] = [undefined, undefined];
    }
    if (step === "due") continue;
    if (step.done) return;
    if (routine) {
      for (const [kind, count] of Object.entries(held?.folded ?? {}))
        step.value.folded[kind] = (step.value.folded[kind] ?? 0) + count;
      held = step.value;
      due ??= new Promise((resolve) => setTimeout(resolve, LONGEST_HOLD_MS, "due").unref());
    } else yield step.value;
    next = iterator.next();
  }
}
