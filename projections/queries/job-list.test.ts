import { expect, test } from "vitest";
import { cancel } from "../../domain/jobs/steer.js";
import { ADMIN } from "../../domain/workflows/testing/world.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { History } from "../testing/history.js";
import { listJobs } from "./job-list.js";

test("an owner with too many jobs to look at is found by state, now and in the past", () => {
  const history = new History();
  const { world, views } = history;
  const ids = world.submitMany(5_001);
  world.submitAll([{}], { ...ADMIN, user: "other" });
  history.catchUp();
  const at = history.position;
  world.steer({ jobIds: [ids[0], ids[5_000]] }, cancel(""));
  history.catchUp();
  const found = (state, more = {}) =>
    listJobs(views, { owner: "admin", states: [state], ...more }, 2).map(({ id }) => id);
  expect(found(JobState.CANCELLED)).toEqual([ids[5_000], ids[0]]);
  expect(found(JobState.QUEUED)).toEqual([ids[4_999], ids[4_998]]);
  expect(found(JobState.QUEUED, { at })).toEqual([ids[5_000], ids[4_999]]);
  expect(found(JobState.CANCELLED, { at })).toEqual([]);
  expect(found(JobState.SUCCEEDED)).toEqual([]);
});
