import { timestampNow } from "@bufbuild/protobuf/wkt";
import { Tpu } from "../../../gen/google/cloud/tpu/v2alpha1/tpu_pb.js";
import { ClusterService } from "../../../gen/muster/v1/cluster_service_pb.js";
import { JobService } from "../../../gen/muster/v1/job_service_pb.js";
import { NodeService } from "../../../gen/muster/v1/node_service_pb.js";
import { ReservationState } from "../../../gen/muster/v1/reservation_pb.js";
import { ReservationService } from "../../../gen/muster/v1/reservation_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { UsageService } from "../../../gen/muster/v1/usage_service_pb.js";
import { eventually } from "../../../test/support/muster.js";
import { Fleet } from "../fleet.js";
import { SUBMIT, trueJob } from "../jobs.js";
import type { Scenario } from "./probe.js";

const ACCELERATOR = "v4-8";
const PATIENCE_MS = 120_000;
const { cancelJobs, explainJob, getJob, planJobs } = JobService.method;
const { createReservation, deleteReservation } = ReservationService.method;

/** A cluster of 4,096 nodes, and work that fills it. */
export const fullCluster: Scenario = async ({ muster, command, repeat }, share, cluster) => {
  const size = Math.floor(4_096 * share);
  const queue = `queue-${cluster}`;
  await muster.queues.createQueue({ queue: { name: queue, priorityFactor: 1 } });
  const fleet = new Fleet(muster, {
    nodes: size,
    cpus: 1,
    finishes: false,
    obeys: true,
    accelerator: ACCELERATOR,
    cluster,
  });
  const job = (jobSet: string, spec = {}) => ({
    queue,
    jobSet,
    spec: { ...trueJob().spec, cluster, ...spec },
  });
  const states = [JobState.QUEUED, JobState.LEASED, JobState.RUNNING, JobState.STOPPING];
  const untilEnded = () =>
    eventually(
      async () => (await muster.jobs.listJobs({ queue, states, pageSize: 1 })).jobs.length === 0,
      PATIENCE_MS,
    );
  const untilAssigned = () => {
    const target = fleet.assigned + size;
    return () => fleet.until("assigned", target);
  };
  try {
    await fleet.until("welcomed", fleet.agents);
    await command(
      "Filling the cluster with preemptible jobs",
      SUBMIT,
      { jobs: Array(size).fill(job("filler", { priorityClass: "low" })) },
      untilAssigned(),
    );
    const at = { at: { case: "time", value: timestampNow() } } as const;
    await command("Listing the nodes", NodeService.method.listNodes, { cluster });
    await command("Listing the clusters", ClusterService.method.listClusters, {});
    await command("Listing the TPU types", Tpu.method.listAcceleratorTypes, {
      parent: `projects/p/locations/${cluster}`,
    });

    const pods = Array(size).fill(trueJob().spec?.pods?.[0]);
    const gang = { jobs: [job("gang", { pods })] };
    await command("A dry run of a gang that preempts them all", planJobs, gang);
    await command("Starting that gang", SUBMIT, gang, untilAssigned());
    const [{ id: jobId = "" } = {}] = (await muster.jobs.listJobs({ queue, jobSet: "gang" })).jobs;
    // One read of the small gang is too short to compare with.
    await repeat("Reading it five times", 5, getJob, { jobId });
    await command("Listing the nodes as they were", NodeService.method.listNodes, { cluster, at });
    await command("Summing the usage", UsageService.method.getUsage, {});
    await muster.jobs.cancelJobs({ selector: { queue, jobSet: "filler" } });
    const member = job("members", { gang: { id: "members", size } });
    const { jobs: members } = await muster.jobs.submitJobs({ jobs: Array(size).fill(member) });
    await command("Explaining a gang of jobs that waits for it", explainJob, { jobId: members[0]?.jobId });
    await command(
      "Cancelling it, which starts the gang of jobs",
      cancelJobs,
      { selector: { jobIds: [jobId] } },
      untilAssigned(),
    );
    await command(
      "Cancelling the running gang of jobs",
      cancelJobs,
      { selector: { queue, jobSet: "members" } },
      untilEnded,
    );

    const name = `hosts-${cluster}`;
    const reservations = muster.client(ReservationService);
    const spec = { name, queue, cluster, accelerator: ACCELERATOR, sliceCount: size, startupScript: "true" };
    await command("Reserving every node", createReservation, { spec }, untilAssigned());
    await eventually(
      async () => (await reservations.getReservation({ name })).state === ReservationState.ACTIVE,
      PATIENCE_MS,
    );
    const inside = job("inside", { reservation: name, pods: [{ ...pods[0], requests: { cpu: "2" } }] });
    await muster.jobs.submitJobs({ jobs: Array(10_000 * share).fill(inside) });
    await command(
      "Deleting the reservation, with 10,000 jobs in it",
      deleteReservation,
      { name, force: true },
      untilEnded,
    );
  } finally {
    fleet.close();
  }
};
