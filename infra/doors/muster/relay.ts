import { RelayService } from "../../../gen/muster/v1/relay_service_pb.js";
import type { Cell } from "../../effects/cell.js";
import { MAX_RELAYED_BYTES } from "../../relay/call.js";
import { Carrier, type Targets } from "../../relay/carry.js";
import { callerOf, type Door, service } from "../../rpc/door.js";

/** Room for a call's other fields, and for the cancellations that travel with it. */
const ENVELOPE_BYTES = 2 ** 20;

export function relayDoor(cell: Cell, targets: Targets): Door {
  const relay = service(
    RelayService,
    { carry: "user-or-agent" },
    {
      async *carry(messages, context) {
        // Only the writer takes calls.
        await cell.engine.execute(callerOf(context), () => ({ events: [], result: undefined }));
        yield* new Carrier(targets, callerOf(context), cell.logger).serve(messages, context.signal);
      },
    },
  );
  return { services: [relay], maxMessageBytes: MAX_RELAYED_BYTES + ENVELOPE_BYTES };
}
