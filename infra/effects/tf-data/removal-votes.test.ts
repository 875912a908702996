import { expect, test } from "vitest";
import { RemovalVotes } from "./removal-votes.js";

const { signal } = new AbortController();

test("a vote passes only when every consumer waits in the same round", async () => {
  const votes = new RemovalVotes(20);
  const cast = (...ballots) =>
    Promise.all(ballots.map(([voter, round]) => votes.vote(1, round, voter, 2, signal)));
  expect(await cast([0, 5], [0, 5])).toEqual([false, false]);
  expect(await cast([0, 5], [1, 6])).toEqual([false, false]);
  expect(await cast([0, 6], [1, 6])).toEqual([true, true]);
});

test("a consumer that has left does not count", async () => {
  const votes = new RemovalVotes(20);
  const leaving = new AbortController();
  const left = votes.vote(1, 5, 0, 2, leaving.signal);
  leaving.abort();
  expect(await Promise.all([left, votes.vote(1, 5, 1, 2, signal)])).toEqual([false, false]);
});
