import { toBinary } from "@bufbuild/protobuf";
import { EventSchema } from "../gen/muster/v1/event_pb.js";
import type { Projection } from "./projection.js";

/** The last job number that a staged submission has taken. Its jobs have no rows until they are admitted. */
export const stagingProjection: Projection = {
  schema: `
    CREATE TABLE taken_numbers (last INTEGER NOT NULL);
    INSERT INTO taken_numbers VALUES (0);`,

  prepare(db) {
    const take = db.prepare("UPDATE taken_numbers SET last = ?");
    return ({ event }, tags) => {
      if (event.area.case !== "staging") return;
      const { value } = event.area;
      if (value.kind.case === "submissionAccepted") take.run(value.kind.value.lastNumber);
      if (value.kind.case !== "jobsStaged") return;
      // The specs may hold secrets, and each comes again in its own job's event.
      const kind = { ...value.kind, value: { ...value.kind.value, jobs: [] } };
      tags.abridged = toBinary(EventSchema, {
        ...event,
        area: { case: "staging", value: { ...value, kind } },
      });
    };
  },
};
