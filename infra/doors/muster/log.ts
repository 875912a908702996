import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { LogService } from "../../../gen/muster/v1/log_service_pb.js";
import { firstStamp, positionOf, stampAt } from "../../../projections/queries/moments.js";
import type { Core } from "../../engine/core.js";
import { listEvents, tailEvents } from "../../operations/audit.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

export function logService(core: Core): Service {
  return service(
    LogService,
    { tail: "user", listEvents: "user", locateMoment: "user" },
    {
      tail: (request, context) => tailEvents(core, callerOf(context), request, context.signal),
      listEvents: (request, context) => listEvents(core, callerOf(context), request, context.signal),
      async locateMoment({ at }) {
        const serverTime = timestampFromMs(await core.engine.read((_, nowMs) => nowMs));
        return core.query((views) => {
          const [found, first] = [stampAt(views, positionOf(views, at)), firstStamp(views)];
          return {
            position: BigInt(found?.position ?? 0),
            time: found && timestampFromMs(found.timeMs),
            firstTime: first && timestampFromMs(first.timeMs),
            endPosition: BigInt(views.position()),
            serverTime,
          };
        });
      },
    },
    { queries: ["tail", "listEvents", "locateMoment"] },
  );
}
