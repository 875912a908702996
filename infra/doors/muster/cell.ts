import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { resumeCell } from "../../../domain/workflows/restore.js";
import { CellService } from "../../../gen/muster/v1/cell_pb.js";
import type { Core } from "../../engine/core.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

export function cellService({ engine, projected }: Core): Service {
  return service(
    CellService,
    { getCell: "admin", resumeCell: "admin" },
    {
      getCell: () =>
        engine.read(({ restore }, nowMs) => ({
          restoredTo: restore.heldAt,
          time: timestampFromMs(nowMs),
          machineTime: timestampFromMs(Date.now()),
        })),
      async resumeCell(_, context) {
        await engine.execute(callerOf(context), ({ restore }, own) => resumeCell(restore, own));
        // Callers are identified from the read models.
        await projected.reach(engine.position);
        return {};
      },
    },
    { queries: ["getCell"] },
  );
}
