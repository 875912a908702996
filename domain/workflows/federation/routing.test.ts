import { expect, test } from "vitest";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { cancel } from "../../jobs/steer.js";
import { Refusal } from "../../refusal.js";
import { Random } from "../testing/area.js";
import { World } from "../testing/world.js";
import { federationArea } from "./testing/area.js";

test("under random commands, each pulled job waits at exactly one site, and a replay agrees", () => {
  const endings = new Set<JobState>();
  for (let seed = 0; seed < 40; seed++) {
    const [world, random] = [new World(), new Random(seed)];
    world.addNode("n1", 4);
    for (let step = 0; step < 60; step++) {
      try {
        world.run((state, context) => federationArea.command(state, context, random));
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
      }
      const jobId = random.pick(world.state.jobs.byId.keys());
      if (jobId && random.chance(0.1)) world.steer({ jobIds: [jobId] }, cancel(""));
      federationArea.check(world.state);
    }
    expect(world.replayed().federation).toEqual(world.state.federation);
    for (const { area } of world.events) {
      if (area.case === "jobs" && area.value.kind.case === "jobEnded")
        endings.add(area.value.kind.value.state);
    }
  }
  expect(endings).toEqual(new Set([JobState.HANDED_OVER, JobState.CANCELLED, JobState.FAILED]));
});
