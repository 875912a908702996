import { randomBytes } from "node:crypto";
import { expect } from "vitest";
import { graph, slices } from "../../infra/formats/tf-graph/testing/graphs.js";
import type { MusterOptions } from "./muster.js";
import { dispatcherAt, startDispatcher } from "./tf-data.js";

/** A graph with this much data is stored once, comes back whole after a crash, and reaches no tail. */
export async function checkLargeGraph(options: MusterOptions, bytes: number): Promise<void> {
  const { muster, address } = await startDispatcher(options);
  const dataset = { graph: graph(slices("out", randomBytes(bytes))) };
  const register = () => dispatcherAt(address).getOrRegisterDataset({ dataset });
  const first = await register();
  await muster.server.kill();
  await muster.ok(["replay", ...muster.logArgs]);
  await muster.start();
  const { datasetId } = await register();
  expect(datasetId).not.toBe(first.datasetId);
  const { datasetDef } = await dispatcherAt(address).getDatasetDef({ datasetId });
  expect(dataset.graph.equals(datasetDef.graph)).toBe(true);

  const pieces = [];
  for await (const { entries } of muster.log.tail({})) {
    for (const { kind, event } of entries)
      if (kind === "tfDataGraphPieceStored") pieces.push(event.area.value.kind.value);
  }
  expect(pieces.reduce((sum, { length }) => sum + length, 0)).toBe(dataset.graph.length);
  expect(pieces.filter(({ data }) => data.length > 0)).toEqual([]);
}
