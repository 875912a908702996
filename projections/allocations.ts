import { decodeEntry, timeOf } from "../domain/entry.js";
import type { JobSpec } from "../gen/muster/v1/spec_pb.js";
import type { Projection } from "./projection.js";

/** What each pod of each run held, where, and from when to when. `requests` is JSON, of quantities. */
export const allocationsProjection: Projection = {
  schema: `
    CREATE TABLE allocations (
      job INTEGER NOT NULL, pod INTEGER NOT NULL, cluster TEXT NOT NULL, node TEXT NOT NULL, requests TEXT NOT NULL,
      from_position INTEGER NOT NULL, from_ms INTEGER NOT NULL, to_position INTEGER, to_ms INTEGER,
      reserved INTEGER NOT NULL,
      PRIMARY KEY (job, pod, from_position)
    ) WITHOUT ROWID;
    CREATE INDEX allocations_by_start ON allocations (from_position);`,

  prepare(db) {
    const submission = db.prepare<[number], Uint8Array>("SELECT data FROM events WHERE position = ?").pluck();
    const open = db.prepare("INSERT INTO allocations VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?)");
    const close = db.prepare(
      "UPDATE allocations SET to_position = ?, to_ms = ? WHERE job = ? AND pod = ? AND to_position IS NULL",
    );

    function specOf(job: number): JobSpec | undefined {
      const bytes = submission.get(job);
      const area = bytes && decodeEntry(job, bytes).event.area;
      if (area?.case !== "jobs" || area.value.kind.case !== "jobSubmitted") return undefined;
      return area.value.kind.value.spec;
    }

    return ({ position, event }, { job }) => {
      if (event.area.case !== "jobs" || job === null) return;
      const { kind } = event.area.value;
      if (kind.case === "podExited") close.run(position, timeOf(event), job, kind.value.pod);
      if (kind.case !== "runLeased") return;
      const spec = specOf(job);
      for (const [pod, { cluster, name }] of kind.value.nodes.entries()) {
        const requests = JSON.stringify(spec?.pods[pod]?.requests ?? {});
        open.run(job, pod, cluster, name, requests, position, timeOf(event), spec?.reservation ? 1 : 0);
      }
    };
  },
};
