import { type Caller, inCall } from "../../domain/access/caller.js";
import { quoted, Refusal } from "../../domain/refusal.js";
import { build } from "../../domain/wire/build.js";
import { encode } from "../../domain/wire/encode.js";
import type { Service } from "../rpc/door.js";
import { Call, CLIENT_LEFT } from "../rpc/guards/call.js";
import { LazyContext } from "../rpc/lanes/context.js";
import { decodeRequest } from "./answer.js";
import type { Target } from "./call.js";

const HEAD = { headers: {}, isHttp2: true, encrypted: false, remoteAddress: "" };

/**
 * Lets relays stand for the unary RPCs of these services. A handler's caller is the relay's, with a request
 * id that is the same each time the call is sent. `admit` throws for a relay that may not.
 */
export function serviceTarget(services: readonly Service[], admit?: (caller: Caller) => void): Target {
  const rpcs = new Map(
    services.flatMap(({ descriptor, rpcs }) =>
      rpcs.map((rpc) => [`/${descriptor.typeName}/${rpc.method.name}`, rpc]),
    ),
  );
  return async (caller) => {
    admit?.(caller);
    return async ({ id, method, request }, cancellation) => {
      const rpc = rpcs.get(method);
      if (rpc?.kind !== "unary") throw new Refusal("unimplemented", `this relay has no ${quoted(method)}`);
      if (cancellation.reason) throw CLIENT_LEFT;
      const call = new Call(method.slice(1), id, HEAD);
      call.caller = inCall(caller, id);
      cancellation.listener = () => call.interrupt(CLIENT_LEFT);
      const { input, output } = rpc.method;
      try {
        const context = new LazyContext(call, rpc.method, "grpc");
        return encode(output, build(output, await rpc.impl(decodeRequest(input, request), context)));
      } finally {
        call.interrupt(CLIENT_LEFT);
      }
    };
  };
}
