import { AgentService } from "../../../gen/muster/v1/agent_service_pb.js";
import type { Cell } from "../../effects/cell.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

export function agentService({ agents }: Cell): Service {
  return service(
    AgentService,
    { session: "agent" },
    { session: (messages, context) => agents.serve(callerOf(context), messages, context.signal) },
  );
}
