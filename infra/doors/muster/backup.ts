import { Refusal } from "../../../domain/refusal.js";
import { BackupService } from "../../../gen/muster/v1/backup_service_pb.js";
import type { Cell } from "../../effects/cell.js";
import { LogDamaged, LogUnavailable } from "../../log/log.js";
import { allChunks } from "../../log/payloads/store.js";
import { type Service, service } from "../../rpc/door.js";

export function backupService({ log, payloads }: Cell, authorityKey = ""): Service {
  return service(
    BackupService,
    { readBatches: "admin" },
    {
      async *readBatches() {
        if (authorityKey) yield { authorityKey };
        try {
          for await (const records of log.batches()) yield { records };
          for await (const payloadChunk of allChunks(payloads.store.chunks)) yield { payloadChunk };
        } catch (error) {
          if (error instanceof LogDamaged) throw new Refusal("wrong-state", error.message);
          throw error instanceof LogUnavailable ? new Refusal("unavailable", error.message) : error;
        }
      },
    },
    { queries: ["readBatches"] },
  );
}
