// Plain data to bytes and back, keeping shared references, cycles and order. `v8.serialize` recurses, so a
// long chain of dependent jobs overflows its stack, and it needs all the bytes in memory at once.
import { Decoder } from "./decoder.js";
import { Encoder } from "./encoder.js";

export function encodeChunks(root: unknown, emit: (chunk: Uint8Array) => void): void {
  new Encoder(emit).run(root);
}

/** The chunks are those that were emitted, or several of them joined. */
export function decodeChunks(chunks: Iterable<Uint8Array>): unknown {
  return new Decoder(chunks[Symbol.iterator]()).run();
}

export function encodeData(root: unknown): Uint8Array {
  const chunks: Uint8Array[] = [];
  encodeChunks(root, (chunk) => chunks.push(chunk));
  return Buffer.concat(chunks);
}

export const decodeData = (bytes: Uint8Array): unknown => decodeChunks([bytes]);
