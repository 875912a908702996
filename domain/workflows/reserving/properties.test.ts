import { toBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { EventSchema } from "../../../gen/muster/v1/event_pb.js";
import { ReservationState } from "../../../gen/muster/v1/reservation_pb.js";
import { summarize } from "../../../infra/operations/wording/summarize.js";
import { createProjector, openDatabase } from "../../../projections/database.js";
import { nodeRows, withAllocations } from "../../../projections/queries/nodes.js";
import { NOW } from "../../../projections/queries/now.js";
import { listReservations, readReservation } from "../../../projections/queries/reservations.js";
import { listQueueStatuses } from "../../../projections/queries/shares.js";
import { Views } from "../../../projections/views.js";
import { formatResources } from "../../capacity/resources.js";
import { nodeKey } from "../../capacity/state.js";
import { record } from "../../decision.js";
import { kindOf } from "../../entry.js";
import { Refusal } from "../../refusal.js";
import { toEnd } from "../../steps.js";
import { Random } from "../testing/area.js";
import { checkJobs } from "../testing/check-jobs.js";
import { JOBS } from "../testing/random-jobs.js";
import { HOSTS, nextReport, RESERVATIONS, reportHost } from "../testing/random-reservations.js";
import { World } from "../testing/world.js";
import { explainReservation } from "./explain.js";

const { WAITING, ACTIVE, SUSPENDED, FAILED } = ReservationState;

function runToEnd(world, next) {
  for (
    let steps = 0;
    world.run((state, context) => next(state, context) ?? { events: [], result: "done" }) !== "done";
    steps++
  ) {
    RESERVATIONS.check(world.state);
    expect(steps).toBeLessThan(5_000);
  }
}

function expectReadModelsToAgree(world) {
  const db = openDatabase(":memory:");
  const events = world.events.map((event) => toBinary(EventSchema, event));
  createProjector(db)([{ events, end: { position: events.length, offset: 0, hash: "" } }]);
  const views = new Views(db);
  const brief = ({ id, state, slices }) => [
    id,
    state,
    slices.flatMap(({ hosts }) => hosts.map(({ node }) => node)),
  ];
  expect(listReservations(views, {}, 0).map(({ id }) => brief(readReservation(views, id)))).toEqual(
    [...world.state.reservations.byName.values()].map(({ reservation }) => brief(reservation)),
  );
  expect(views.all("SELECT * FROM reservation_operations WHERE end_position IS NULL")).toEqual([]);
  for (const { queue, allocated } of listQueueStatuses(views).queues)
    expect(allocated).toEqual(formatResources(world.state.jobs.queues.get(queue.name).held));
  for (const { cluster, spec, reservation } of toEnd(withAllocations(views, nodeRows(views, {}, NOW))))
    expect(reservation).toBe(
      world.state.capacity.nodes.get(nodeKey({ cluster, ...spec }))?.reservation ?? "",
    );
  db.close();
}

test("among jobs, faults and restarts, no slice is leaked or held twice, and every operation ends", () => {
  const seen = new Set();
  const run = (seed) => {
    const [world, random] = [new World(), new Random(seed)];
    for (const name of Object.keys(HOSTS)) world.run((state, context) => reportHost(state, context, name));
    for (let step = 0; step < 250; step++) {
      world.nowMs += random.int(100);
      const area = random.chance(0.15) ? JOBS : RESERVATIONS;
      const restart = record([
        { area: { case: "writer", value: { kind: { case: "writerElected", value: {} } } } },
      ]);
      try {
        world.run((state, context) =>
          random.chance(0.005) ? restart : area.command(state, context, random),
        );
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
      }
      RESERVATIONS.check(world.state);
      checkJobs(world.state);
    }
    expect(world.replayed().reservations).toEqual(world.state.reservations);

    runToEnd(world, nextReport);
    for (const [name, { reservation }] of world.state.reservations.byName) {
      expect([WAITING, ACTIVE, SUSPENDED, FAILED]).toContain(reservation.state);
      expect(explainReservation(world.state, name, world.nowMs).holds).toHaveLength(
        reservation.state === WAITING ? 1 : 0,
      );
    }
    expectReadModelsToAgree(world);
    runToEnd(world, RESERVATIONS.finish);
    expect(world.state.reservations).toEqual({ byName: new Map(), byHostJob: new Map() });
    for (const event of world.events.filter(({ area }) => area.case === "reservations")) {
      expect(summarize(event)).toMatch(/^reservation \S+ \w/);
      seen.add(kindOf(event) + (event.area.value.kind.value.end?.cause ?? ""));
    }
  };
  fc.assert(fc.property(fc.noShrink(fc.nat()), run), { numRuns: 30 });
  // Seven kinds of event, and an ending for each of the five causes.
  expect(seen.size).toBe(12);
});
