/** One event, as a watch or the final log shows it. */
export interface Seen {
  readonly position: number;
  /** Tells it from any other event. */
  readonly digest: string;
}

export interface Logged extends Seen {
  readonly kind: string;
  readonly timeMs: number;
  readonly jobId: string;
  /** The marks of the writes whose text it holds. */
  readonly marks: readonly string[];
  /** It says that a job's payload was not in the store. */
  readonly missesPayload: boolean;
}

/** Each write carries a mark. One that is `once` was repeated until it was acknowledged. */
interface Write {
  readonly door: string;
  readonly mark: string;
  readonly once: boolean;
  readonly jobId?: string;
}

/** All that the clients saw. */
export class History {
  readonly writes: (Write & { atMs: number })[] = [];
  /** Each began after the write that it looked for was acknowledged. */
  readonly reads: { door: string; what: string; fresh: boolean }[] = [];
  /** What was handed out, by its kind. Nothing may be handed out twice. */
  readonly grants: Record<string, (number | string)[]> = {};
  /** The kinds of grant that count up by one. A relay resends its calls, so none may be missing. */
  readonly counters = new Set<string>();
  /** Of the whole log, from its start. */
  readonly watches: Seen[][] = [];
  /** The job ids of the `submitted` events in a watch of Armada's job set. */
  readonly armadaWatch: string[] = [];
  /** A mark for each time that a job's command ran. */
  executions: string[] = [];
  /** Errors other than UNAVAILABLE, and servers that stopped by themselves. */
  readonly surprises: string[] = [];
  readonly startMs = Date.now();
  #marks = 0;

  /** Also a valid name in every door. */
  newMark(): string {
    return `mark-${++this.#marks}-end`;
  }

  acknowledged(write: Write): void {
    this.writes.push({ ...write, atMs: performance.now() });
  }

  grant(kind: string, value: number | string): void {
    this.grants[kind] ??= [];
    this.grants[kind].push(value);
  }
}

export const marksIn = (text: string): string[] => [...new Set(text.match(/mark-\d+-end/g))];
