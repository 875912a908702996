import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { MEANING } from "../../domain/meaning.js";
import { digestOfEventFields, digestsOf, PINNED, storedLogs } from "../meaning/meaning.js";

test("the state and the read models mean what their versions say", () => {
  const { state, readModels } = digestsOf(storedLogs());
  expect(
    {
      state: { version: MEANING.state, digest: state },
      readModels: { version: MEANING.readModels, digest: readModels },
      eventFields: digestOfEventFields(),
    },
    'Events have new fields or another meaning. If that is intended, run "npm run meaning", and commit the result',
  ).toEqual(JSON.parse(readFileSync(PINNED, "utf8")));
});
