import { decodeEntry, timeOf } from "../domain/entry.js";
import type { JobSpec } from "../gen/muster/v1/spec_pb.js";
import type { Projection } from "./projection.js";
import { Recent } from "./recent.js";

/** What a spec says of its pods' allocations. */
interface Asked {
  readonly reserved: boolean;
  readonly requests: readonly Record<string, string>[];
}

function askedBy(spec: JobSpec | undefined): Asked {
  return { reserved: !!spec?.reservation, requests: spec?.pods.map(({ requests }) => requests) ?? [] };
}

/**
 * What each pod of each run held, where, and from when to when. `requests` is JSON, of quantities.
 * `queue_pods` counts those that are held now outside any reservation.
 */
export const allocationsProjection: Projection = {
  schema: `
    CREATE TABLE allocations (
      job INTEGER NOT NULL, pod INTEGER NOT NULL, cluster TEXT NOT NULL, node TEXT NOT NULL, requests TEXT NOT NULL,
      from_position INTEGER NOT NULL, from_ms INTEGER NOT NULL, to_position INTEGER, to_ms INTEGER,
      reserved INTEGER NOT NULL, cpus_used REAL, gpu_load REAL,
      PRIMARY KEY (job, pod, from_position)
    ) WITHOUT ROWID;
    CREATE INDEX allocations_by_start ON allocations (from_position);
    CREATE INDEX allocations_by_node ON allocations (node, from_position);
    CREATE TABLE queue_pods (
      queue TEXT NOT NULL, requests TEXT NOT NULL, pods INTEGER NOT NULL, PRIMARY KEY (queue, requests)
    ) WITHOUT ROWID;`,

  prepare(db) {
    const submission = db.prepare<[number], Uint8Array>("SELECT data FROM events WHERE position = ?").pluck();
    const open = db.prepare(
      "INSERT INTO allocations VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?, NULL, NULL)",
    );
    const OPEN_POD = "job = ? AND pod = ? AND to_position IS NULL";
    const close = db.prepare(
      `UPDATE allocations SET to_position = ?, to_ms = ?, cpus_used = ?, gpu_load = ? WHERE ${OPEN_POD}`,
    );
    const charged = db
      .prepare<[number, number], string>(
        `SELECT requests FROM allocations WHERE ${OPEN_POD} AND NOT reserved`,
      )
      .pluck();
    const countUp = db.prepare(
      "INSERT INTO queue_pods VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET pods = pods + excluded.pods",
    );
    const countDown = db.prepare(
      "UPDATE queue_pods SET pods = pods - 1 WHERE queue = ? AND requests = ? AND pods > 1",
    );
    const dropLast = db.prepare("DELETE FROM queue_pods WHERE queue = ? AND requests = ?");
    /** For jobs of one pod that have yet to run. Larger ones would take too much memory. */
    const waiting = new Recent<number, Asked>();

    function specOf(job: number): JobSpec | undefined {
      const bytes = submission.get(job);
      const area = bytes && decodeEntry(job, bytes).event.area;
      if (area?.case !== "jobs" || area.value.kind.case !== "jobSubmitted") return undefined;
      return area.value.kind.value.spec;
    }

    return ({ position, event }, { job, queue }) => {
      if (event.area.case !== "jobs" || job === null) return;
      const { kind } = event.area.value;
      if (kind.case === "jobSubmitted" && job === position && kind.value.spec?.pods.length === 1)
        waiting.set(job, askedBy(kind.value.spec));
      if (kind.case === "jobEnded") waiting.delete(job);
      if (kind.case === "podExited") {
        const requests = charged.get(job, kind.value.pod);
        if (requests && countDown.run(queue, requests).changes === 0) dropLast.run(queue, requests);
        const { cpus = null, gpuLoad = null } = kind.value.exit?.use ?? {};
        close.run(
          position,
          timeOf(event) - (kind.value.exit?.lateMs ?? 0),
          cpus,
          gpuLoad,
          job,
          kind.value.pod,
        );
      }
      if (kind.case !== "runLeased") return;
      const asked = waiting.get(job) ?? askedBy(specOf(job));
      waiting.delete(job);
      const [ms, counts] = [timeOf(event), new Map<string, number>()];
      for (const [pod, { cluster, name }] of kind.value.nodes.entries()) {
        const requests = JSON.stringify(kind.value.holdings[pod]?.resources ?? asked.requests[pod] ?? {});
        open.run(job, pod, cluster, name, requests, position, ms, asked.reserved ? 1 : 0);
        if (!asked.reserved) counts.set(requests, (counts.get(requests) ?? 0) + 1);
      }
      for (const [requests, pods] of counts) countUp.run(queue, requests, pods);
    };
  },
};
