import type { PoolName } from "../../domain/tf-data/state.js";
import type { Views } from "../views.js";

export function graphPieceAt(views: Views, hash: string, offset: number): Uint8Array | undefined {
  const sql = "SELECT data FROM tf_graph_pieces WHERE hash = ? AND offset = ?";
  return views.get<{ data: Uint8Array }>(sql, hash, offset)?.data;
}

export function hasGraphPiece(views: Views, hash: string, offset: number, length: number): boolean {
  const sql = "SELECT 1 FROM tf_graph_pieces WHERE hash = ? AND offset = ? AND length(data) = ?";
  return views.get(sql, hash, offset, length) !== undefined;
}

export function elementSpecOf(
  views: Views,
  { legacy, owner }: PoolName,
  datasetId: string,
): Uint8Array | undefined {
  const sql = "SELECT element_spec AS spec FROM tf_datasets WHERE legacy = ? AND owner = ? AND id = ?";
  return views.get<{ spec: Uint8Array | null }>(sql, Number(legacy), owner, datasetId)?.spec ?? undefined;
}
