import { setImmediate as yieldToCalls } from "node:timers/promises";
import { offload } from "../../support/offload.js";
import { readGraph } from "./graph.js";
import { sourcesOf } from "./sources.js";

const LARGE_GRAPH_BYTES = 256 * 1024;
const COPY_BYTES = 8 * 2 ** 20;

type Dataset = ReturnType<typeof sourcesOf> & { readonly bytes: Uint8Array };

/** The graph as workers get it, and how it splits. */
export function datasetOf(encoded: Uint8Array): Dataset {
  const graph = readGraph(encoded);
  return { bytes: graph.bytes, ...sourcesOf(graph) };
}

/** As `datasetOf`, but a large graph is read in another thread. */
export async function readDataset(encoded: Uint8Array): Promise<Dataset> {
  if (encoded.length < LARGE_GRAPH_BYTES) return datasetOf(encoded);
  // The rest of the request shares the graph's buffer.
  const copy = new Uint8Array(encoded.length);
  for (let offset = 0; offset < encoded.length; offset += COPY_BYTES) {
    copy.set(encoded.subarray(offset, offset + COPY_BYTES), offset);
    await yieldToCalls();
  }
  return offload<typeof datasetOf>(new URL(import.meta.url), "datasetOf", [copy], [copy.buffer]);
}
