import { toBinary } from "@bufbuild/protobuf";
import { type Event, EventSchema } from "../gen/muster/v1/event_pb.js";
import type { TfDataEvent } from "../gen/muster/v1/tf_data_events_pb.js";
import type { Projection } from "./projection.js";

/** Graphs and element specs are held here alone: the events table, and so every tail, goes without them. */
export const tfDataDatasetsProjection: Projection = {
  schema: `
    CREATE TABLE tf_graph_pieces (hash TEXT NOT NULL, offset INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (hash, offset));
    CREATE TABLE tf_datasets (
      position INTEGER PRIMARY KEY, legacy INTEGER NOT NULL, owner TEXT NOT NULL, id TEXT NOT NULL, element_spec BLOB,
      UNIQUE (id, legacy, owner)
    );`,

  prepare(db) {
    const addPiece = db.prepare("INSERT OR REPLACE INTO tf_graph_pieces VALUES (?, ?, ?)");
    const add = db.prepare("INSERT OR REPLACE INTO tf_datasets VALUES (?, ?, ?, ?, ?)");
    const remove = db.prepare("DELETE FROM tf_datasets WHERE legacy = ? AND owner = ? AND id = ?");
    return ({ position, event }, tags) => {
      if (event.area.case !== "tfData") return;
      const area = event.area.value;
      const { kind } = area;
      switch (kind.case) {
        case "tfDataGraphPieceStored":
          addPiece.run(kind.value.graphHash, kind.value.offset, kind.value.data);
          tags.abridged = encode(event, area, { ...kind, value: { ...kind.value, data: new Uint8Array() } });
          break;
        case "tfDataDatasetRegistered": {
          const { elementSpec, ...value } = kind.value;
          add.run(position, Number(area.legacy), area.owner, value.datasetId, elementSpec ?? null);
          tags.abridged = encode(event, area, { ...kind, value });
          break;
        }
        case "tfDataDatasetRemoved":
          remove.run(Number(area.legacy), area.owner, kind.value.datasetId);
          break;
        case "tfDataSplitsIssued":
          if (kind.value.relays.length > 0)
            tags.abridged = encode(event, area, {
              ...kind,
              value: { ...kind.value, relays: [], callSteps: [] },
            });
          break;
        case "tfDataIterationStarted": {
          const sources = kind.value.sources.map((source) => ({ ...source, chunks: [] }));
          tags.abridged = encode(event, area, { ...kind, value: { ...kind.value, sources } });
          break;
        }
      }
    };
  },
};

function encode(event: Event, area: TfDataEvent, kind: TfDataEvent["kind"]): Uint8Array {
  return toBinary(EventSchema, { ...event, area: { case: "tfData", value: { ...area, kind } } });
}
