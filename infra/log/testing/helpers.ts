import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { type Checkpoint, type Commit, type Log, START } from "../log.js";

export const encode = (...texts: string[]) => texts.map((text) => new TextEncoder().encode(text));

export const textsOf = (commits: readonly Commit[]) =>
  commits.map(({ events }) => events.map((event) => new TextDecoder().decode(event)));

export async function readAll(log: Log, after = START) {
  const commits: Commit[] = [];
  for await (const commit of log.read(after)) commits.push(commit);
  return commits;
}

/** An append that must win. */
export async function put(log: Log, head: Checkpoint, ...events: (string | Uint8Array)[]) {
  const result = await log.append(
    head,
    events.flatMap((event) => (typeof event === "string" ? encode(event) : [event])),
  );
  if (!result.won) throw new Error(`The append after position ${head.position} lost`);
  return result.end;
}

/** Appends each text as a batch of its own, and gives the checkpoints. */
export async function putEach(log: Log, ...texts: string[]) {
  const ends: Checkpoint[] = [];
  for (const text of texts) ends.push(await put(log, ends.at(-1) ?? START, text));
  return ends;
}

export function temporaryDirectory() {
  const dir = mkdtempSync(join(tmpdir(), "muster-log-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export function closeAfterTest<T extends { close(): unknown }>(resource: T) {
  onTestFinished(async () => void (await resource.close()));
  return resource;
}
