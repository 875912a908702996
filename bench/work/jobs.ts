import type { MessageInitShape } from "@bufbuild/protobuf";
import { EVERYONE } from "../../domain/access/caller.js";
import { JobService, type NewJobSchema } from "../../gen/muster/v1/job_service_pb.js";
import { TokenService } from "../../gen/muster/v1/token_service_pb.js";
import type { Muster } from "../../test/support/muster.js";
import { encode, Grpc } from "../harness/grpc.js";
import { drive } from "../harness/load.js";

export const SUBMIT = JobService.method.submitJobs;
export const BATCH = 500;

/** A rate that no row reaches, so that a user's calls are metered and never refused. */
export const UNREACHED_RATE_LIMIT = ["--rate-limit", "1000000"];

export function trueJob(queue = "", jobSet = ""): MessageInitShape<typeof NewJobSchema> {
  const containers = [{ name: "main", command: ["true"] }];
  return {
    queue,
    jobSet,
    spec: { name: "true", pods: [{ containers, requests: { cpu: "1", memory: "32Mi" } }] },
  };
}

export function sizedJob(
  queue: string,
  mebibytes: number,
  deadlineSeconds: number,
  nodeSelector: Record<string, string> = {},
): MessageInitShape<typeof NewJobSchema> {
  const containers = [{ name: "main", command: ["true"] }];
  const requests = { cpu: "1", memory: `${mebibytes}Mi` };
  return { queue, spec: { name: "true", pods: [{ containers, requests, deadlineSeconds, nodeSelector }] } };
}

/** A connection with a token of that owner's. */
export async function connectAs(muster: Muster, owner: number): Promise<Grpc> {
  const { secret } = await muster.client(TokenService).createToken({ user: `owner-${owner}` });
  return new Grpc(muster.url, secret);
}

export async function submitMany(
  grpc: Grpc,
  jobs: number,
  jobOf: (index: number) => MessageInitShape<typeof NewJobSchema>,
): Promise<void> {
  for (let done = 0; done < jobs; done += BATCH) {
    const length = Math.min(BATCH, jobs - done);
    await grpc.call(SUBMIT, { jobs: Array.from({ length }, (_, index) => jobOf(done + index)) });
  }
}

/** Each owner submits an equal part of the jobs. */
export async function fillAsOwners(
  muster: Muster,
  owners: number,
  jobs: number,
  jobOf: (owner: number, index: number) => MessageInitShape<typeof NewJobSchema>,
): Promise<void> {
  await drive({ calls: owners, callers: 4 }, async (owner) => {
    const grpc = await connectAs(muster, owner);
    await submitMany(grpc, jobs / owners, (index) => jobOf(owner, index));
    grpc.close();
  });
}

export function submission(jobs: number, queue = "", jobSet = ""): Uint8Array {
  return encode(SUBMIT.input, { jobs: Array(jobs).fill(trueJob(queue, jobSet)) });
}

export async function setQueues(
  muster: Muster,
  names: readonly string[],
  { cordoned = false } = {},
): Promise<void> {
  const permissions = [{ subjects: [{ kind: "Group", name: EVERYONE }], verbs: ["submit"] }];
  const queues = names.map((name) => ({ name, priorityFactor: 1, permissions, cordoned }));
  await muster.jobs.submitJobs({ queues, replaceQueues: true });
}

export async function createQueues(muster: Muster, count: number): Promise<string[]> {
  const names = Array.from({ length: count }, (_, index) => `queue-${index}`);
  await setQueues(muster, names);
  return names;
}

/** From the read models, once they have every acknowledged write. */
export async function countJobs(muster: Muster): Promise<{ queued: number; active: number }> {
  const { queues } = await muster.queues.listQueues({});
  return {
    queued: queues.reduce((sum, { queuedJobs }) => sum + Number(queuedJobs), 0),
    active: queues.reduce((sum, { activeJobs }) => sum + Number(activeJobs), 0),
  };
}
