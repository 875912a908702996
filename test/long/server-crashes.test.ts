import { test } from "vitest";
import { describeBackEnds } from "../support/back-ends.js";
import { useMuster } from "../support/muster.js";
import { expectToSurviveCrashes } from "../support/server-crashes.js";

describeBackEnds("a server killed in a stream of submits", (backEnd) => {
  const muster = useMuster(backEnd);

  test("keeps every acknowledged job once, and runs none again, through 20 crashes", async ({ annotate }) => {
    await annotate(`${await expectToSurviveCrashes(muster, 20)} jobs were acknowledged`);
  });
});
