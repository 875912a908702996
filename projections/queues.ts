import { toBinary } from "@bufbuild/protobuf";
import { QueueSchema } from "../gen/muster/v1/queue_pb.js";
import type { Projection } from "./projection.js";

/** A row for each version of each queue. `config` is null once it is deleted. */
export const queuesProjection: Projection = {
  schema: `
    CREATE TABLE queues (name TEXT NOT NULL, position INTEGER NOT NULL, config BLOB, PRIMARY KEY (name, position));`,

  prepare(db) {
    const add = db.prepare("INSERT INTO queues VALUES (?, ?, ?)");
    return ({ position, event: { area } }, tags) => {
      if (area.case !== "queues") return;
      const { kind } = area.value;
      if (kind.case === undefined || kind.case === "priorityClassSet") return;
      add.run(
        kind.value.name,
        position,
        kind.case === "queueDeleted" ? null : toBinary(QueueSchema, kind.value),
      );
      tags.queue = kind.value.name;
    };
  },
};
