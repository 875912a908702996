import { setImmediate as yieldToCalls } from "node:timers/promises";
import { type Timestamp, timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { invalid } from "../../../domain/refusal.js";
import { UsageService } from "../../../gen/muster/v1/usage_service_pb.js";
import { firstStamp } from "../../../projections/queries/moments.js";
import { NOW } from "../../../projections/queries/now.js";
import { requireKnownQueue } from "../../../projections/queries/queues.js";
import { shareHistory } from "../../../projections/queries/share-history.js";
import { type Period, sumUsage } from "../../../projections/queries/usage.js";
import type { Cell } from "../../effects/cell.js";
import { listEndedPods, listPods, top, useHistory } from "../../operations/pods.js";
import { rowsOf, watchable } from "../../operations/selector.js";
import { visibleTo } from "../../operations/visibility.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

const DEFAULT_HISTORY_MS = 3_600_000;
const DEFAULT_STEPS = 60;
const MAX_STEPS = 500;
/** The first instant that a Timestamp can hold. */
const EARLIEST_MS = Date.parse("0001-01-01T00:00:00Z");

function periodOf(
  { startTime, endTime }: { startTime?: Timestamp | undefined; endTime?: Timestamp | undefined },
  nowMs: number,
  defaultStart: (endMs: number) => number,
): Period {
  const endMs = Math.min(endTime ? timestampMs(endTime) : Number.POSITIVE_INFINITY, nowMs);
  const startMs = startTime ? timestampMs(startTime) : Math.min(defaultStart(endMs), endMs - 1);
  if (startMs < EARLIEST_MS) throw invalid(startTime ? "startTime" : "endTime", "is before the year 1");
  if (startMs >= endMs) throw invalid("startTime", "must be before the period's end, and in the past");
  return { startMs, endMs };
}

async function inTurns<Result>(work: Generator<void, Result>, signal: AbortSignal): Promise<Result> {
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    await yieldToCalls(undefined, { signal });
  }
}

export function usageService(core: Cell): Service {
  // A server of a past state has a clock of its own.
  const now = (): Promise<number> => core.engine.read((_, nowMs) => nowMs);
  return service(
    UsageService,
    {
      getUsage: "user",
      getShareHistory: "user",
      top: "user",
      listPods: "user",
      listEndedPods: "user",
      getUseHistory: "user",
    },
    {
      top: async (request, context) => ({ pods: await top(core, callerOf(context), request) }),
      listPods: async (request, context) => ({ pods: await listPods(core, callerOf(context), request) }),
      listEndedPods: (request, context) =>
        core.query((views) => listEndedPods(views, callerOf(context), request)),
      getUseHistory: async (request, context) => ({
        points: await useHistory(core, callerOf(context), request),
      }),
      async getUsage(request, context) {
        const [caller, nowMs] = [callerOf(context), await now()];
        const selected = request.jobs && (await watchable(core, caller, request.jobs));
        const jobs = selected && (await rowsOf(core, selected, NOW));
        const { period, filter } = await core.query((views) => {
          requireKnownQueue(views, request.queue);
          return {
            period: periodOf(request, nowMs, () => firstStamp(views)?.timeMs ?? 0),
            filter: {
              ...request,
              jobs: jobs?.map(({ job }) => job),
              visibleTo: visibleTo(views, caller),
            },
          };
        });
        const rows = await inTurns(sumUsage(core.views, period, filter), context.signal);
        return { rows, startTime: timestampFromMs(period.startMs), endTime: timestampFromMs(period.endMs) };
      },
      async getShareHistory(request, context) {
        if (request.steps > MAX_STEPS)
          throw invalid("steps", `${request.steps} is too many; the limit is ${MAX_STEPS}`);
        const nowMs = await now();
        const { period, options } = await core.query((views) => ({
          period: periodOf(request, nowMs, (endMs) => endMs - DEFAULT_HISTORY_MS),
          options: {
            ...request,
            steps: request.steps || DEFAULT_STEPS,
            visibleTo: visibleTo(views, callerOf(context)),
          },
        }));
        const { timesMs, ...history } = await inTurns(
          shareHistory(core.views, period, options),
          context.signal,
        );
        return { ...history, times: timesMs.map(timestampFromMs) };
      },
    },
    { queries: ["getUsage", "getShareHistory", "listEndedPods"] },
  );
}
