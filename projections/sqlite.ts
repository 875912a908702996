import { createRequire } from "node:module";
import type Database from "better-sqlite3";

/**
 * better-sqlite3 13 carries its binaries, so it needs no install script, but it crashes below Node-API 10
 * (Node 22.14). Version 12 serves older Nodes, and its install script must fetch or compile a binary.
 */
const [PACKAGE, NEEDS] =
  Number(process.versions.napi) >= 10
    ? ["better-sqlite3-13", "optional dependencies, and on Linux glibc 2.34 or musl"]
    : [
        "better-sqlite3",
        "install scripts allowed, and Python, make and a C++20 compiler; or use Node 22.14 or later",
      ];

function load(): typeof Database {
  try {
    const loaded: typeof Database = createRequire(import.meta.url)(PACKAGE);
    // The binary is loaded by the first connection.
    new loaded(":memory:").close();
    return loaded;
  } catch (cause) {
    const reason = (cause as Error).message.split("\n")[0];
    throw new Error(
      `SQLite does not load on Node ${process.versions.node} (${reason}). Install Muster again with this Node. It needs ${NEEDS}`,
      { cause },
    );
  }
}

export const Sqlite: typeof Database = load();
