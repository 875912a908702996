import { create } from "@bufbuild/protobuf";
import { type CoordinatorConfig, CoordinatorConfigSchema } from "../../gen/muster/v1/coordination_pb.js";
import { invalid, quoted } from "../refusal.js";

export const MAX_TASKS = 16_384;
export const JAX_JOB = "jax_worker";

const MAX_JOBS = 64;
const MAX_TIMEOUT_MS = 365n * 86_400_000n;
const JOB_NAME = /^[A-Za-z][\w-]{0,62}$/;
const LEADER = /^\/job:([^/]+)(?:\/replica:0)?\/task:(\d+)$/;
const TIMEOUTS = [
  "clusterRegisterTimeoutInMs",
  "heartbeatTimeoutInMs",
  "shutdownBarrierTimeoutInMs",
] as const;

/** In milliseconds. With 0 or none, JAX's own. */
export interface Timeouts {
  readonly heartbeatMs?: number;
  readonly registerMs?: number;
  readonly shutdownMs?: number;
}

/** JAX's settings, but that registration times out when JAX's clients do, so that the error names the absent. */
export function jaxConfig(numTasks: number, timeouts: Timeouts = {}): CoordinatorConfig {
  return create(CoordinatorConfigSchema, {
    serviceType: "standalone",
    serviceLeader: `/job:${JAX_JOB}/task:0`,
    coordinatedJobList: [{ name: JAX_JOB, numTasks }],
    clusterRegisterWithBarrier: true,
    clusterRegisterTimeoutInMs: BigInt(timeouts.registerMs || 300_000),
    heartbeatTimeoutInMs: BigInt(timeouts.heartbeatMs || 100_000),
    shutdownBarrierTimeoutInMs: BigInt(timeouts.shutdownMs || 300_000),
    pollForErrorFromServiceAtStartup: true,
  });
}

export function leaderOf({ serviceLeader }: CoordinatorConfig): { job: string; id: number } {
  const [, job = "", id] = LEADER.exec(serviceLeader) ?? [];
  return { job, id: Number(id) };
}

export function taskCountOf({ coordinatedJobList }: CoordinatorConfig): number {
  return coordinatedJobList.reduce((sum, { numTasks }) => sum + numTasks, 0);
}

function checkJobs(config: CoordinatorConfig): Map<string, number> {
  const jobs = config.coordinatedJobList;
  if (jobs.length === 0 || jobs.length > MAX_JOBS) {
    throw invalid("coordinatedJobList", `needs from 1 to ${MAX_JOBS} jobs, and has ${jobs.length}`);
  }
  const sizes = new Map<string, number>();
  for (const [index, { name, numTasks }] of jobs.entries()) {
    const path = `coordinatedJobList[${index}]`;
    if (!JOB_NAME.test(name)) {
      throw invalid(`${path}.name`, `${quoted(name)} is not a letter and up to 62 letters, digits, _ or -`);
    }
    if (sizes.has(name)) throw invalid(`${path}.name`, `two jobs are named ${quoted(name)}`);
    if (numTasks < 1) throw invalid(`${path}.numTasks`, "must be at least 1");
    sizes.set(name, numTasks);
  }
  if (taskCountOf(config) > MAX_TASKS) {
    throw invalid("coordinatedJobList", `has ${taskCountOf(config)} tasks; the limit is ${MAX_TASKS}`);
  }
  return sizes;
}

/** Refuses a config that makes no sense, and fills in the defaults. */
export function completeConfig(given: CoordinatorConfig): CoordinatorConfig {
  const sizes = checkJobs(given);
  const config = {
    ...given,
    serviceType: given.serviceType || "standalone",
    serviceLeader: given.serviceLeader || `/job:${given.coordinatedJobList[0]?.name}/task:0`,
    clusterRegisterTimeoutInMs: given.clusterRegisterTimeoutInMs || 3_600_000n,
    heartbeatTimeoutInMs: given.heartbeatTimeoutInMs || 10_000n,
    recoverableJobs: [...new Set(given.recoverableJobs)],
  };
  if (config.serviceType !== "standalone") {
    throw invalid("serviceType", `${quoted(config.serviceType)} is not known; the only type is "standalone"`);
  }
  const leader = leaderOf(config);
  if (!(leader.id < (sizes.get(leader.job) ?? 0))) {
    const problem = `${quoted(config.serviceLeader)} is not one of the tasks; write /job:NAME/task:N`;
    throw invalid("serviceLeader", problem);
  }
  for (const field of TIMEOUTS) {
    if (config[field] < 0n || config[field] > MAX_TIMEOUT_MS)
      throw invalid(field, "must be from 0 to a year");
  }
  const stray = given.recoverableJobs.findIndex((name) => !sizes.has(name));
  if (stray >= 0) {
    throw invalid(
      `recoverableJobs[${stray}]`,
      `there is no job ${quoted(given.recoverableJobs[stray] ?? "")}`,
    );
  }
  return config;
}
