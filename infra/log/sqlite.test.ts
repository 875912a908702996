import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Sqlite } from "../../projections/sqlite.js";
import { Chain } from "./chain.js";
import { LogDamaged } from "./log.js";
import { openSqliteStore } from "./sqlite.js";
import { testLogContract } from "./testing/contract.js";
import { closeAfterTest, putEach, readAll, temporaryDirectory } from "./testing/helpers.js";

const newPath = () => join(temporaryDirectory(), "log.db");

testLogContract(async () => {
  const path = newPath();
  return () => openSqliteStore(path);
});

test("a deleted row is named by its position", async () => {
  const path = newPath();
  const log = closeAfterTest(new Chain(openSqliteStore(path)));
  await putEach(log, "a", "b", "c");
  closeAfterTest(new Sqlite(path)).exec("DELETE FROM records WHERE offset = 1");
  await expect(readAll(log)).rejects.toThrow(/position 2 .*lost/);
});

test("a file that is not a database is a damaged log", () => {
  const path = newPath();
  writeFileSync(path, "not a database ".repeat(100));
  expect(() => openSqliteStore(path)).toThrow(LogDamaged);
});
