import type { HandlerContext, ServiceImpl } from "@connectrpc/connect";
import { authenticate } from "../../../domain/federation/clusters.js";
import { type Jobspec, NODE, totalOf } from "../../../domain/federation/jobspec.js";
import { acceptJobs, namedClusters, routeJob } from "../../../domain/workflows/federation/routing.js";
import {
  AcceptJobsResponse_ResultType as Accepted,
  AcceptJobsResponseSchema,
  RequestJobsResponse_ResultType as Polled,
  type RainbowScheduler,
  ReceiveJobsResponseSchema,
  type RequestJobsRequest,
  RequestJobsResponseSchema,
  SubmitJobResponseSchema,
  SubmitJobResponse_ResultType as Submitted,
} from "../../../gen/rainbow/rainbow_pb.js";
import { waitingJobs } from "../../../projections/queries/clusters.js";
import type { Views } from "../../../projections/views.js";
import type { Core } from "../../engine/core.js";
import { parseJobspec } from "../../formats/jobspec.js";
import { STEP_JOBS } from "../../operations/steer.js";
import { pacedSteps } from "../../support/pacing.js";
import { shellWord } from "../../support/words.js";
import { readSelection } from "./selection.js";
import { algorithmOf, callerIn, checkSent, isEarly, orRefusal, sentOf, submitResponse } from "./wire.js";

type Handlers = Pick<
  ServiceImpl<typeof RainbowScheduler>,
  "submitJob" | "requestJobs" | "receiveJobs" | "acceptJobs"
>;

/** gRPC clients take 4 MiB unless told otherwise. */
const MAX_POLL_BYTES = 3 * 2 ** 20;

/** The keys of a polled job that come from its jobspec. */
function payloadOf(text: string, { resources, tasks }: Jobspec): Uint8Array {
  const command = tasks[0]?.command.map(shellWord).join(" ") ?? "";
  const counts = { nodes: totalOf(resources, NODE), tasks: totalOf(resources, "core") };
  return Buffer.from(JSON.stringify({ jobspec: text, command, ...counts }));
}

function* offer(views: Views, cluster: string, maxJobs: number): Generator<void, Record<number, string>> {
  const jobs: Record<number, string> = {};
  let bytes = 0;
  for (const { alias, spec } of waitingJobs(views, cluster, maxJobs)) {
    const payload = JSON.parse(Buffer.from(spec?.origin?.request ?? []).toString());
    const job = JSON.stringify({ id: alias, cluster, name: spec?.name, ...payload });
    if (bytes > 0 && bytes + Buffer.byteLength(job) > MAX_POLL_BYTES) break;
    bytes += Buffer.byteLength(job);
    jobs[alias] = job;
    yield;
  }
  return jobs;
}

export function jobHandlers({ engine, query }: Core): Handlers {
  const poll =
    (desc: typeof RequestJobsResponseSchema | typeof ReceiveJobsResponseSchema) =>
    ({ cluster, secret, maxJobs }: Omit<RequestJobsRequest, "$typeName">, context: HandlerContext) => {
      const { requestId } = callerIn(context, cluster);
      const check = (): Promise<boolean> =>
        engine.read(({ federation, restore }) => {
          authenticate(federation, cluster, "secret", secret);
          return !restore.heldAt;
        });
      return orRefusal(
        desc,
        (denied) => ({ requestId, status: denied ? Polled.REQUEST_JOBS_DENIED : Polled.REQUEST_JOBS_ERROR }),
        async () => {
          const mayStart = await check();
          const jobs = mayStart
            ? await pacedSteps(await query((views) => offer(views, cluster, maxJobs)))
            : {};
          if (Object.keys(jobs).length === 0) return { requestId, status: Polled.REQUEST_JOBS_NORESULTS };
          // The name may have passed to another cluster meanwhile.
          await check();
          return { requestId, jobs, status: Polled.REQUEST_JOBS_SUCCESS };
        },
      );
    };

  return {
    submitJob(request, context) {
      const { name, clusters, satisfyOnly } = request;
      const [only, other] = clusters.filter((each) => each.name !== "" && each.token !== "");
      const caller = callerIn(context, other ? undefined : only?.name);
      const { requestId } = caller;
      const early = isEarly(request);
      return orRefusal(
        SubmitJobResponseSchema,
        (denied) =>
          submitResponse(early, {
            requestId,
            status: denied ? Submitted.SUBMIT_DENIED : Submitted.SUBMIT_ERROR,
          }),
        async () => {
          await engine.read(({ federation }) => void namedClusters(federation, clusters));
          const jobspec = parseJobspec(request.jobspec);
          const routing = {
            ...{ name, clusters, satisfyOnly, jobspec, random: Math.random(), sent: sentOf(request) },
            selection: readSelection(algorithmOf(request), request.selectOptions),
            payload: payloadOf(request.jobspec, jobspec),
          };
          const { alias, cluster, selectable } = await engine.execute(caller, (state, own) =>
            routeJob(state, own, routing),
          );
          return submitResponse(early, {
            requestId,
            jobid: alias,
            cluster,
            clusters: selectable,
            status: Submitted.SUBMIT_SUCCESS,
          });
        },
      );
    },

    requestJobs: poll(RequestJobsResponseSchema),
    receiveJobs: poll(ReceiveJobsResponseSchema),

    acceptJobs: ({ cluster, secret, jobids, sent }, context) =>
      orRefusal(
        AcceptJobsResponseSchema,
        () => ({ status: Accepted.ERROR }),
        async () => {
          let [start, count] = [0, 0];
          do {
            if (start > 0) await query(() => undefined);
            const step = jobids.slice(start, start + STEP_JOBS);
            count += await engine.execute(callerIn(context, cluster), ({ federation }) =>
              acceptJobs(authenticate(federation, cluster, "secret", secret), step, checkSent(sent)),
            );
            start += STEP_JOBS;
          } while (start < jobids.length);
          return { status: count === jobids.length ? Accepted.SUCCESS : Accepted.PARTIAL };
        },
      ),
  };
}
