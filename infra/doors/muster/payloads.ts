import type { Caller } from "../../../domain/access/caller.js";
import { checkPayloadId, payloadsOf } from "../../../domain/jobs/payloads.js";
import type { Jobs } from "../../../domain/jobs/state.js";
import { quoted, Refusal } from "../../../domain/refusal.js";
import { PayloadService } from "../../../gen/muster/v1/payload_service_pb.js";
import { submissionsOf } from "../../../projections/queries/jobs.js";
import type { Cell } from "../../effects/cell.js";
import { refuseForStore } from "../../effects/payload-keeper.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

function runsFor({ byId }: Jobs, { role, cluster }: Caller, jobId: string): boolean {
  return byId.get(jobId)?.run?.pods.some(({ node }) => role === "admin" || node.cluster === cluster) ?? false;
}

export function payloadService({ payloads, engine, query, isPast }: Cell): Service {
  return service(
    PayloadService,
    { findPayload: "user", putPayload: "user", readPayload: "agent" },
    {
      async findPayload({ id }, context) {
        checkPayloadId(id, "id");
        return { stored: await payloads.find(callerOf(context).user, id) };
      },
      async putPayload(messages, context) {
        if (isPast) throw new Refusal("wrong-state", "this server shows a past state, and is read-only");
        const incoming = messages[Symbol.asyncIterator]();
        let next = await incoming.next();
        const id = next.done ? "" : next.value.id;
        checkPayloadId(id, "id");
        async function* pieces(): AsyncGenerator<Uint8Array> {
          for (; !next.done; next = await incoming.next()) yield next.value.data;
        }
        await payloads.put(callerOf(context).user, id, pieces());
        return {};
      },
      async *readPayload({ jobId, kind }, context) {
        if (!(await engine.read(({ jobs }) => runsFor(jobs, callerOf(context), jobId))))
          throw new Refusal("denied", `job ${quoted(jobId)} has no run in this agent's cluster`);
        const submitted = await query((views) => submissionsOf(views, new Set([jobId])).get(jobId));
        const payload = submitted && payloadsOf(submitted).find((each) => each.kind === kind);
        if (!payload) throw new Refusal("not-found", `job ${jobId} has no such payload`);
        try {
          for await (const data of payloads.store.read(payload.key)) yield { data };
        } catch (error) {
          refuseForStore(error);
        }
      },
    },
  );
}
