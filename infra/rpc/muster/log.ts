import type { Caller } from "../../../domain/access/caller.js";
import { requireAdmin } from "../../../domain/access/permissions.js";
import { kindOf } from "../../../domain/entry.js";
import { invalid } from "../../../domain/refusal.js";
import { LogService, type TailRequest } from "../../../gen/muster/v1/log_service_pb.js";
import type { EventFilter } from "../../../projections/queries/events.js";
import { summarize } from "../../../projections/summaries/summarize.js";
import type { Views } from "../../../projections/views.js";
import type { Core } from "../../cell.js";
import { eventFor } from "../../operations/secrecy.js";
import { tail } from "../../operations/tail.js";
import { watchable } from "../../operations/watch-jobs.js";
import { callerOf, type Service, service } from "../door.js";

function filterFor(views: Views, caller: Caller, { jobs }: TailRequest): EventFilter {
  if (jobs && (jobs.jobIds.length > 0 || jobs.jobSet || jobs.queue))
    return watchable(views, caller, jobs).filter;
  requireAdmin(caller, "read the whole log");
  return {};
}

export function logService(core: Core): Service {
  return service(
    LogService,
    { tail: "user" },
    {
      async *tail(request, context) {
        const caller = callerOf(context);
        const { filter, end } = await core.query((views) => ({
          filter: filterFor(views, caller, request),
          end: views.position(),
        }));
        const after = request.fromEnd ? end : Number(request.afterPosition);
        if (after > end)
          throw invalid("afterPosition", `${request.afterPosition} is past the log's end, ${end}`);
        yield { position: BigInt(after) };
        const until = request.follow ? undefined : end;
        for await (const page of tail(core, { filter, after, until, signal: context.signal })) {
          if (page.entries.length === 0 && page.position !== until) continue;
          const entries = page.entries.map(({ position, event }) => ({
            position: BigInt(position),
            kind: kindOf(event),
            summary: summarize(event),
            event: eventFor(caller, event),
          }));
          yield { entries, position: BigInt(page.position) };
        }
      },
    },
  );
}
