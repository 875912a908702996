export interface StoredValue {
  readonly value: Uint8Array;
  /** The process that wrote it, if that is known. */
  readonly task: number | undefined;
  readonly incarnation: bigint;
}

export interface KeyStore {
  readonly values: Map<string, StoredValue>;
  /** How many keys are under each directory, so that deleting a plain key needs no search. */
  readonly directories: Map<string, number>;
  bytes: number;
}

/** What an entry costs in memory beyond its text. */
const ENTRY_BYTES = 256;

export function createKeyStore(): KeyStore {
  return { values: new Map(), directories: new Map(), bytes: 0 };
}

export function normalizeKey(key: string): string {
  return key.split("/").filter(Boolean).join("/");
}

export function entryBytes(key: string, value: Uint8Array | undefined): number {
  return value ? key.length + value.length + ENTRY_BYTES : 0;
}

export function keysUnder({ values, directories }: KeyStore, directory: string): string[] {
  if (!directories.has(directory)) return [];
  const prefix = `${directory}/`;
  return [...values.keys()].filter((key) => key.startsWith(prefix));
}

function countIn({ directories }: KeyStore, key: string, change: number): void {
  for (let slash = key.indexOf("/"); slash >= 0; slash = key.indexOf("/", slash + 1)) {
    const directory = key.slice(0, slash);
    const count = (directories.get(directory) ?? 0) + change;
    if (count > 0) directories.set(directory, count);
    else directories.delete(directory);
  }
}

export function putKey(store: KeyStore, key: string, stored: StoredValue): void {
  const before = store.values.get(key);
  if (!before) countIn(store, key, 1);
  store.bytes += entryBytes(key, stored.value) - entryBytes(key, before?.value);
  store.values.set(key, stored);
}

export function removeTree(store: KeyStore, root: string): void {
  for (const key of [root, ...keysUnder(store, root)]) {
    store.bytes -= entryBytes(key, store.values.get(key)?.value);
    if (store.values.delete(key)) countIn(store, key, -1);
  }
}
