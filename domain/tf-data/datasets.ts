import type { TfDataDatasetRegistered } from "../../gen/muster/v1/tf_data_events_pb.js";
import { TfDataCompression } from "../../gen/muster/v1/tf_data_pb.js";
import type { Context, Decision } from "../decision.js";
import { invalid, quoted, Refusal } from "../refusal.js";
import { checkName } from "../text.js";
import { tfDataEvent } from "./events.js";
import { nextId } from "./ids.js";
import { clientsOf, removal } from "./removal.js";
import type { AnyAlive } from "./reruns.js";
import { type Dataset, type Pool, requireRoom } from "./state.js";

export const MAX_NAME_LENGTH = 1_000;

export interface NewDataset extends Omit<TfDataDatasetRegistered, "$typeName" | "datasetId" | "named"> {
  readonly datasetId?: string | undefined;
}

export function requireDataset(pool: Pool, datasetId: string, advice = "register it again"): Dataset {
  const dataset = pool.datasets.get(datasetId);
  if (dataset) return dataset;
  throw new Refusal("not-found", `there is no dataset ${quoted(datasetId)}; ${advice}`);
}

/** The id of the dataset that this registration means, if it is there already. */
export function findRegistered(pool: Pool, wanted: NewDataset, anyAlive: AnyAlive): string | undefined {
  if (pool.legacy)
    return [...pool.datasets.values()].find((it) => it.graphHash === wanted.graphHash)?.datasetId;
  if (wanted.datasetId === undefined) return undefined;
  checkName(wanted.datasetId, "dataset_id", MAX_NAME_LENGTH);
  const dataset = pool.datasets.get(wanted.datasetId);
  if (!dataset) return undefined;
  // The trainers of one run may give graphs that differ in names and seeds. A later run's may be an edited pipeline.
  const isOutdated = dataset.begun && dataset.graphHash !== wanted.graphHash;
  if (isOutdated && !anyAlive(clientsOf(pool, dataset).map(([id]) => id))) return undefined;
  const differences = [
    dataset.elementSpecHash !== wanted.elementSpecHash && "element spec",
    dataset.compression !== wanted.compression && "compression",
    dataset.cardinality !== wanted.cardinality && "cardinality",
  ].filter(Boolean);
  if (differences.length === 0) return dataset.datasetId;
  const problem = `${quoted(dataset.datasetId)} is already registered with another ${differences.join(" and ")}`;
  throw invalid("dataset_id", problem);
}

/** The graph must be in the log already. The result is the dataset's id. */
export function registerDataset(
  pool: Pool,
  context: Context,
  wanted: NewDataset,
  anyAlive: AnyAlive,
): Decision<string> {
  const found = findRegistered(pool, wanted, anyAlive);
  if (found !== undefined) return { events: [], result: found };
  requireRoom(pool.datasets, "datasets");
  let id = nextId(pool, context);
  while (pool.datasets.has(String(id))) id++;
  const datasetId = wanted.datasetId ?? String(id);
  const value = { ...wanted, datasetId, named: wanted.datasetId !== undefined };
  const replaced = pool.datasets.get(datasetId);
  const events = replaced ? removal(pool, replaced, "replaced") : [];
  return { events: [...events, tfDataEvent(pool, "tfDataDatasetRegistered", value)], result: datasetId };
}

/** Whether compression is off: the first wish holds for everyone. Undefined if there is no choice to make. */
export function chooseCompression(
  pool: Pool,
  datasetId: string,
  disabled: boolean,
): Decision<boolean | undefined> {
  const { compression, compressionDisabled } = requireDataset(pool, datasetId);
  if (compression !== TfDataCompression.SNAPPY) return { events: [], result: undefined };
  if (compressionDisabled !== undefined) return { events: [], result: compressionDisabled };
  return {
    events: [tfDataEvent(pool, "tfDataCompressionChosen", { datasetId, disabled })],
    result: disabled,
  };
}
