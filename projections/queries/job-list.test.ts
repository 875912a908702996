import { expect, test } from "vitest";
import { cancel } from "../../domain/jobs/steer.js";
import { ADMIN } from "../../domain/workflows/testing/world.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { History } from "../testing/history.js";
import { countJobs, listJobs, searchStart } from "./job-list.js";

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

test("counts of slices add up to the listing, under every filter", () => {
  const history = new History();
  const { world, views } = history;
  const ids = world.submitMany(7);
  world.submitAll([{}, {}], { ...ADMIN, user: "other" });
  history.catchUp();
  const then = history.position;
  world.steer({ jobIds: [ids[0], ids[4]] }, cancel(""));
  world.submitMany(2);
  history.catchUp();
  const filters = [{}, { owner: "other" }, { jobSet: "none" }, { visibleTo: { owner: "other", queues: [] } }];
  for (const more of filters)
    for (const states of [[], [JobState.QUEUED], [JobState.CANCELLED]])
      for (const at of [then, history.position]) {
        const [filter, groups] = [{ ...more, states, at }, []];
        for (let before = at + 1; before > 0; before = searchStart(views, before, 3))
          groups.push(...countJobs(views, { ...filter, from: searchStart(views, before, 3) }, before, true));
        const counted = groups.flatMap(({ jobIds, state }) => jobIds.map((id) => `${id} ${state}`));
        expect(counted.sort()).toEqual(
          listJobs(views, filter)
            .map(({ id, state }) => `${id} ${state}`)
            .sort(),
        );
        expect(groups.reduce((sum, { count }) => sum + count, 0)).toBe(counted.length);
      }
});
