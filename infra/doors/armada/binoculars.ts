import { invalid, Refusal } from "../../../domain/refusal.js";
import { setDraining } from "../../../domain/workflows/drain.js";
import { Binoculars } from "../../../gen/armada/binoculars_pb.js";
import { readJob } from "../../../projections/queries/jobs.js";
import { requireNode } from "../../../projections/queries/nodes.js";
import type { Cell } from "../../effects/cell.js";
import { readOutput } from "../../operations/read-output.js";
import { watchableJob } from "../../operations/visibility.js";
import { callerOf, type Service, service } from "../../rpc/door.js";
import { required } from "./common.js";
import { stampLines } from "./log-lines.js";

export function binocularsService(cell: Cell): Service {
  return service(
    Binoculars,
    { logs: "user", cordon: "admin" },
    {
      async cordon({ nodeName: name }, context) {
        const { cluster } = await cell.query((views) => requireNode(views, "", required(name, "nodeName")));
        const drain = { node: { cluster, name }, draining: true, reason: "cordoned", evict: false };
        await cell.engine.execute(callerOf(context), (state, { caller }) =>
          setDraining(state, caller, drain),
        );
        return {};
      },
      async logs({ jobId, podNumber: pod, sinceTime, logOptions }, context) {
        const caller = callerOf(context);
        if (pod < 0) throw invalid("podNumber", `${pod} is negative`);
        const { runs } = await cell.query((views) =>
          readJob(views, watchableJob(views, caller, required(jobId, "jobId"))),
        );
        const run = runs.at(logOptions?.previous ? -2 : -1);
        if (!run?.startTime) return { log: [] };

        const chunks: Uint8Array[] = [];
        const notices: string[] = [];
        const wanted = { jobId, attempt: run.attempt, pod, follow: false, cursors: {} };
        for await (const { data, notice } of readOutput(cell, caller, wanted, context.signal)) {
          if (data) chunks.push(data);
          if (notice) notices.push(notice);
        }
        if (chunks.length === 0 && notices[0]) throw new Refusal("not-found", notices[0]);
        const tailLines = Math.max(0, Number(logOptions?.tailLines ?? 0));
        return {
          log: stampLines(Buffer.concat(chunks).toString(), run.startTime, run.endTime, {
            sinceTime,
            tailLines,
          }),
        };
      },
    },
  );
}
