// The jobs of an array differ only in `spec.array`, so a request may carry their spec once.
import { create, equals } from "@bufbuild/protobuf";
import type { NewJob } from "../../gen/muster/v1/job_service_pb.js";
import { type JobSpec, JobSpecSchema } from "../../gen/muster/v1/spec_pb.js";
import { invalid, Refusal } from "../refusal.js";
import { encode } from "../wire/encode.js";

/** What the repeated specs of one request may come to. Each is stored whole. */
const MAX_REPEATED = { bytes: 48 * 2 ** 20, pods: 50_000 };
/** Smaller arrays are sent in full, which a server of any version takes. */
const SHORTENED_BYTES = 2 ** 20;

const sizeOf = (spec: JobSpec): number => encode(JobSpecSchema, spec).length;

/** For a client. */
export function shortened(jobs: readonly NewJob[]): NewJob[] {
  const member = jobs.find(({ spec }) => spec?.array)?.spec;
  if (!member || sizeOf(member) * jobs.length < SHORTENED_BYTES) return [...jobs];
  return jobs.map((job, index) => {
    const [before, array] = [jobs[index - 1]?.spec, job.spec?.array];
    const isLike = before && job.spec && array && equals(JobSpecSchema, { ...before, array }, job.spec);
    return isLike ? { ...job, likePrevious: true, spec: create(JobSpecSchema, { array }) } : job;
  });
}

/** For the server. The jobs share the parts of their specs. */
export function writtenOut(jobs: readonly NewJob[]): NewJob[] {
  const repeated = { bytes: 0, pods: 0 };
  let [model, modelBytes]: [JobSpec | undefined, number] = [undefined, 0];
  return jobs.map((job, index) => {
    if (!job.likePrevious) {
      [model, modelBytes] = [job.spec, 0];
      return job;
    }
    if (!model) throw invalid(`jobs[${index}].likePrevious`, "needs a job with a spec before it");
    if (job.spec && sizeOf({ ...job.spec, array: undefined }) > 0)
      throw invalid(`jobs[${index}].spec`, "may have only `array` when the job is like the previous one");
    modelBytes ||= sizeOf(model);
    repeated.bytes += modelBytes;
    repeated.pods += model.pods.length;
    if (repeated.bytes > MAX_REPEATED.bytes || repeated.pods > MAX_REPEATED.pods) {
      throw new Refusal(
        "exhausted",
        `the array's jobs come to more than ${MAX_REPEATED.bytes / 2 ** 20} MiB or ${MAX_REPEATED.pods} pods; submit at most ${index} at once`,
      );
    }
    return { ...job, likePrevious: false, spec: { ...model, array: job.spec?.array } };
  });
}
