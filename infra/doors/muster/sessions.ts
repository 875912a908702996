import { SessionService } from "../../../gen/muster/v1/session_service_pb.js";
import type { Cell } from "../../effects/cell.js";
import { SessionRouter } from "../../operations/sessions.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

export function sessionService(cell: Cell): Service {
  const router = new SessionRouter(cell);
  return service(
    SessionService,
    {
      openSession: "user",
      readSession: "user",
      writeSession: "user",
      closeSession: "user",
      recordStep: "user",
    },
    {
      openSession: async (request, context) => ({
        session: await router.open(callerOf(context), request, context.signal),
      }),
      readSession: (request, context) => router.read(callerOf(context), request, context.signal),
      writeSession: (request, context) => router.write(callerOf(context), request, context.signal),
      async recordStep(request, context) {
        await router.recordStep(callerOf(context), request);
        return {};
      },
      async closeSession({ session }, context) {
        await router.close(callerOf(context), session, context.signal);
        return {};
      },
    },
  );
}
