import { decodeEntry, type Entry, kindOf, timeOf } from "../../domain/entry.js";
import { AREAS } from "../../domain/workflows/testing/areas.js";
import { absorb, createReplica } from "../../infra/engine/replica.js";
import { Cursor } from "../../infra/log/cursor.js";
import { START } from "../../infra/log/log.js";
import { createMemoryStore } from "../../infra/log/memory.js";
import { Audit } from "./audit.js";
import type { PayloadShelf } from "./payloads.js";

/** What the log holds at this very moment, by a full replay, with every area's invariants checked at each batch. */
export class Truth {
  readonly replica = createReplica();
  readonly records: Uint8Array[] = [];
  readonly entries: Entry[] = [];
  readonly requestIds = new Set<string>();
  /** By client id. */
  readonly jobIds = new Map<string, string>();
  readonly audit = new Audit();
  elections = 0;
  skipped = 0;
  #isHeld = false;
  readonly #retryKeys = new Set<string>();
  readonly #cursor = new Cursor(createMemoryStore(), START);

  constructor(private readonly shelf: PayloadShelf | undefined) {}

  take(offset: number, bytes: Uint8Array): void {
    this.records.push(bytes);
    const { batch, counts } = this.#cursor.step({ offset, bytes });
    const commit = counts && this.#cursor.commit(batch);
    if (!counts) this.skipped++;
    if (!commit) return;
    const first = commit.end.position - commit.events.length + 1;
    for (const [index, encoded] of commit.events.entries()) {
      const position = first + index;
      this.#note(decodeEntry(position, encoded));
      absorb(this.replica, { events: [encoded], end: { ...commit.end, position } });
    }
    for (const area of AREAS) area.check(this.replica.state);
  }

  #note(entry: Entry): void {
    const { event, position } = entry;
    const before = this.entries.at(-1);
    if (before && timeOf(event) < timeOf(before.event)) throw new Error(`time runs backwards at ${position}`);
    if (this.#isHeld && ["runLeased", "reservationGranted"].includes(kindOf(event)))
      throw new Error(`a held cell started work, at ${position}`);
    if (event.area.case === "cell") this.#isHeld = kindOf(event) === "cellRestored";
    this.audit.take(event, this.replica.state);
    this.shelf?.take(event);
    this.entries.push(entry);
    this.requestIds.add(event.requestId);
    if (kindOf(event) === "writerElected") this.elections++;
    if (event.area.case !== "jobs" || event.area.value.kind.case !== "jobSubmitted" || !event.retryKey)
      return;
    if (this.#retryKeys.has(event.retryKey)) throw new Error(`a job was submitted twice, at ${position}`);
    this.#retryKeys.add(event.retryKey);
    this.jobIds.set(event.area.value.kind.value.clientId, event.area.value.jobId);
  }
}
