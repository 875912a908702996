// The short form of test/long/lab.
import { describe, test } from "vitest";
import { useLab } from "../lab/lab.js";
import { sweepBesideOneJob } from "../lab/sweep.js";
import { canMakeUsers } from "../support/unix-users.js";

describe.runIf(canMakeUsers)("a lab that is set up by its guide", () => {
  const lab = useLab();
  test("shares its GPUs between a sweep and another's job", () => sweepBesideOneJob(lab, 8));
});
