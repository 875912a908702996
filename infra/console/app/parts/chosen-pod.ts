import type { Job, Run } from "../../../../gen/muster/v1/job_service_pb.js";
import { useRoute } from "../route.js";

/** The run and the pod that the URL names. Otherwise the latest run, and its first pod or the first to fail. */
export function useChosenPod({ runs }: Job): {
  run: Run | undefined;
  pod: number;
  usualPod: number;
  isNamed: boolean;
} {
  const { param } = useRoute();
  const namedRun = runs.find(({ attempt }) => String(attempt) === param("run"));
  const run = namedRun ?? runs.at(-1);
  const usualPod = run?.failure?.pod ?? 0;
  const named = run?.pods.findIndex((_, index) => String(index) === param("pod")) ?? -1;
  return { run, pod: named < 0 ? usualPod : named, usualPod, isNamed: namedRun !== undefined };
}
