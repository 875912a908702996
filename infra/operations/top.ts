import { create } from "@bufbuild/protobuf";
import type { Caller } from "../../domain/access/caller.js";
import { findDevice } from "../../domain/capacity/devices.js";
import { formatResources } from "../../domain/capacity/resources.js";
import { type RunningPod, RunningPodSchema, type TopRequest } from "../../gen/muster/v1/usage_service_pb.js";
import { submissionsOf } from "../../projections/queries/jobs.js";
import { requireKnownQueue } from "../../projections/queries/queues.js";
import type { Cell } from "../effects/cell.js";
import { visibleTo } from "./visibility.js";

const MAX_PODS = 1_000;

export async function top(cell: Cell, caller: Caller, wanted: TopRequest): Promise<RunningPod[]> {
  const visible = await cell.query((views) => {
    requireKnownQueue(views, wanted.queue);
    return visibleTo(views, caller);
  });
  const isWanted = (queue: string, owner: string): boolean =>
    [queue, ""].includes(wanted.queue) &&
    [owner, ""].includes(wanted.owner) &&
    (!visible || owner === visible.owner || visible.queues.includes(queue));
  const pods = await cell.engine.read((state) =>
    [...cell.agents.uses.running(state)]
      .filter(({ job }) => isWanted(job.set.queue.config.name, job.shape.owner))
      .sort(
        (a, b) =>
          (b.use?.idleSeconds ?? 0) - (a.use?.idleSeconds ?? 0) ||
          (b.pod.devices?.length ?? 0) - (a.pod.devices?.length ?? 0) ||
          a.job.sequence - b.job.sequence,
      )
      .slice(0, MAX_PODS)
      .map(({ job, pod: { node, requests, devices = [] }, use }) =>
        create(RunningPodSchema, {
          ...{ jobId: job.id, queue: job.set.queue.config.name, owner: job.shape.owner, use },
          node: { cluster: node.cluster, name: node.name },
          holds: formatResources(requests),
          gpus: devices.map((name) => findDevice(node.spec.devices, name)?.index ?? name),
        }),
      ),
  );
  const submissions = await cell.query((views) =>
    submissionsOf(views, new Set(pods.map(({ jobId }) => jobId))),
  );
  return pods.map((pod) => {
    const { number = 0, spec } = submissions.get(pod.jobId) ?? {};
    return { ...pod, number, name: spec?.name ?? "" };
  });
}
