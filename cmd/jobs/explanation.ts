import { shortened } from "../../domain/jobs/like-previous.js";
import { percentText, plural } from "../../domain/text.js";
import type { Explanation } from "../../gen/muster/v1/explanation_pb.js";
import {
  JobService,
  PlanJobsResponseSchema,
  type SubmitJobsRequest,
} from "../../gen/muster/v1/job_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { retrying } from "../../infra/client/retry.js";
import { startText } from "../../infra/client/wording/jobs.js";
import { note, show } from "../support/output/print.js";
import { details } from "../support/output/table.js";

/** All that follows the summary, indented. */
export function explanationLines(explanation: Explanation): string[] {
  const { holds, placeInQueue, readyJobs, share, fairShare, nodeCount, rejections } = explanation;
  const { usage, ownerShare, ownerUsage } = explanation;
  const waits = holds.length > 0;
  const rejected = rejections.reduce((sum, { nodes }) => sum + nodes, 0);
  const nodes = [
    ...rejections.map(({ nodes, message }) => `${nodes} ${message}`),
    rejected < nodeCount ? `${nodeCount - rejected} with room for one of its pods` : "",
  ];
  const fields = details({
    Also: holds.slice(1).map(({ message }) => message),
    Start: startText(explanation),
    Place:
      placeInQueue > 0
        ? `${placeInQueue} of ${plural(readyJobs, "ready job")} that its owner has in the queue`
        : "",
    Share:
      waits && fairShare > 0
        ? [
            `its queue holds ${percentText(share)}, and its fair share is ${percentText(fairShare)}; it has lately used ${percentText(usage)}`,
            `its owner holds ${percentText(ownerShare)} there, and has lately used ${percentText(ownerUsage)}`,
          ]
        : "",
    Nodes: waits ? nodes : "",
  });
  return [...fields, ...explanation.details].map((line) => `  ${line}`);
}

/** Names the jobs from one place in the request to another. */
type Title = (first: number, last: number) => string;

/** Jobs in a row that have one explanation share its lines. */
function planLines(plans: readonly Explanation[], title: Title): string[] {
  const runs: { first: number; count: number; lines: string[] }[] = [];
  for (const [index, plan] of plans.entries()) {
    const [lines, last] = [[plan.summary, ...explanationLines(plan)], runs.at(-1)];
    if (last?.lines.join("\n") === lines.join("\n")) last.count++;
    else runs.push({ first: index, count: 1, lines });
  }
  return runs.flatMap(({ first, count, lines: [summary, ...rest] }) => [
    `${title(first, first + count - 1)}: ${summary}`,
    ...rest,
  ]);
}

export async function dryRun(
  connection: Connection,
  request: Partial<Pick<SubmitJobsRequest, "jobs" | "queues" | "replaceQueues">>,
  options: { readonly json?: boolean },
  title: Title,
): Promise<void> {
  const jobs = shortened(request.jobs ?? []);
  const plan = await retrying(connection, () => connection.client(JobService).planJobs({ ...request, jobs }));
  show(options, PlanJobsResponseSchema, plan, ({ jobs, queueChanges }) => [
    ...queueChanges,
    ...planLines(jobs, title),
  ]);
  const starting = plan.jobs.filter(({ placement }) => placement.length > 0).length;
  note(`${starting} of ${plural(plan.jobs.length, "job")} would start now. Nothing was stored.`);
}
