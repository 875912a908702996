import type { Answer } from "../../../domain/coordination/answers.js";
import type { TaskCall } from "../../../domain/coordination/calls.js";

interface Keyed {
  readonly key: string;
}

interface Insertion {
  readonly kv?: (Keyed & { readonly value: Uint8Array }) | undefined;
  readonly allowOverwrite: boolean;
}

interface Listing {
  readonly directoryKey: string;
}

/** The key comes back as it was sent. */
const entry = ({ value }: Answer, _: unknown, { key }: Keyed) => ({ kv: { key, value } });

/** The dialects number these requests' fields differently, but name them alike. */
export const KEY_TRANSLATIONS = {
  insertKeyValue: {
    call: ({ kv, allowOverwrite: overwrite }: Insertion): TaskCall => ({
      kind: "insert",
      key: kv?.key ?? "",
      value: kv?.value ?? Uint8Array.of(),
      overwrite,
    }),
  },
  getKeyValue: { call: ({ key }: Keyed): TaskCall => ({ kind: "get", key }), reply: entry },
  tryGetKeyValue: { call: ({ key }: Keyed): TaskCall => ({ kind: "tryGet", key }), reply: entry },
  incrementKeyValue: {
    call: ({ key, increment }: Keyed & { increment: bigint }): TaskCall => ({
      kind: "increment",
      key,
      by: increment,
    }),
    reply: entry,
  },
  getKeyValueDir: {
    call: ({ directoryKey }: Listing): TaskCall => ({ kind: "list", key: directoryKey }),
    reply: ({ entries = [] }: Answer, _: unknown, { directoryKey }: Listing) => ({
      directoryKey,
      kv: [...entries],
    }),
  },
  deleteKeyValue: { call: ({ key }: Keyed): TaskCall => ({ kind: "delete", key }) },
};
