import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { toJson } from "@bufbuild/protobuf";
import { decodeEntry } from "../../domain/entry.js";
import { MEANING } from "../../domain/meaning.js";
import { EventSchema } from "../../gen/muster/v1/event_pb.js";
import { Sqlite } from "../../projections/sqlite.js";
import { simulate } from "../simulator/simulate.js";
import { commitsOf, digestOfEventFields, digestsOf, LOGS, PINNED, storedLogs } from "./meaning.js";

const SEEDS = 120;
const RELEASES = new URL("../releases/", import.meta.url);
const VERSIONS = new URL("../../domain/meaning.ts", import.meta.url);

const inBase64 = (records: readonly Uint8Array[]) =>
  records.map((bytes) => Buffer.from(bytes).toString("base64"));

function releaseLog(version: string): string[] {
  const dir = mkdtempSync(join(tmpdir(), "muster-meaning-"));
  writeFileSync(join(dir, "log.db"), gunzipSync(readFileSync(new URL(`${version}/log.db.gz`, RELEASES))));
  const db = new Sqlite(join(dir, "log.db"));
  const records = db.prepare("SELECT bytes FROM records ORDER BY offset").pluck().all();
  db.close();
  rmSync(dir, { recursive: true });
  return inBase64(records);
}

/** Such as ".jobs.jobEnded.state=JOB_STATE_FAILED". */
function* featuresOf(json: unknown, path = ""): Generator<string> {
  yield typeof json === "string" && /^[A-Z]+(_[A-Z]+)+$/.test(json) ? `${path}=${json}` : path;
  if (typeof json !== "object" || !json) return;
  for (const [key, value] of Object.entries(json))
    yield* featuresOf(value, /^[a-z][A-Za-z]*$/.test(key) ? `${path}.${key}` : path);
}

/** Every release's log, and each simulated one that has a kind, field or cause that none before it has. */
async function freshLogs(): Promise<string[][]> {
  const all = readdirSync(RELEASES)
    .filter((name) => /^\d/.test(name))
    .map(releaseLog);
  const releases = all.length;
  for (let seed = 1; seed <= SEEDS; seed++) all.push(inBase64((await simulate(seed)).records));
  const seen = new Set<string>();
  return all.filter((log, index) => {
    const before = seen.size;
    for (const bytes of commitsOf(log).flatMap(({ events }) => events))
      for (const feature of featuresOf(toJson(EventSchema, decodeEntry(0, bytes).event))) seen.add(feature);
    return index < releases || seen.size > before;
  });
}

/** Undefined if the logs no longer replay, as after a change to events that were never released. */
function digestsNow() {
  try {
    return digestsOf(storedLogs());
  } catch (error) {
    console.error(`The fixed logs do not replay, and are made again: ${error}`);
    return undefined;
  }
}

const pinned = JSON.parse(readFileSync(PINNED, "utf8"));
const [eventFields, versions] = [digestOfEventFields(), { ...MEANING }];
let digests = digestsNow();
for (const name of ["state", "readModels"] as const) {
  const hasChanged = digests?.[name] !== pinned[name].digest || process.argv.includes(name);
  versions[name] = Math.max(versions[name], pinned[name].version + Number(hasChanged));
}
if (!digests || eventFields !== pinned.eventFields) {
  writeFileSync(LOGS, gzipSync(JSON.stringify(await freshLogs())));
  digests = digestsOf(storedLogs());
}
const [state, readModels] = (["state", "readModels"] as const).map((name) => ({
  version: versions[name],
  digest: digests[name],
}));
writeFileSync(PINNED, `${JSON.stringify({ state, readModels, eventFields }, null, 2)}\n`);
const text = `{ state: ${versions.state}, readModels: ${versions.readModels} }`;
writeFileSync(VERSIONS, readFileSync(VERSIONS, "utf8").replace(/\{ state: .* \}/, text));
console.log(`The versions are now ${text}.`);
