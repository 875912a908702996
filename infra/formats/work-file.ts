import { Refusal } from "../../domain/refusal.js";
import type { NewJob } from "../../gen/muster/v1/job_service_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import { jobFormat, queueFormat } from "./armada/files.js";
import { type Document, readDocuments } from "./documents.js";
import type { Contents, Format, Found } from "./format.js";
import { jobspecFormat } from "./jobspec.js";
import { foldKey } from "./kubernetes/json-layout.js";
import { asMapping } from "./kubernetes/tree.js";

/** The first that claims a document reads it. A job file is what is left. */
const FORMATS: readonly Format[] = [queueFormat, jobspecFormat];

/** What files hold, ready for a SubmitJobsRequest. */
export interface Work {
  readonly queues: Queue[];
  readonly jobs: NewJob[];
  /**
   * Turns the path of a server's BadField, such as `jobs[2].spec.pods[0].deadlineSeconds`, into
   * `sweep.yaml:31: jobs[2].podSpec.activeDeadlineSeconds`. A path that names no job or queue stays as it is.
   */
  locate(path: string): string;
}

function readContents({ tree, locate }: Document): Contents {
  try {
    const mapping = asMapping(tree, "");
    const keys = new Set(Object.keys(mapping).map(foldKey));
    return (FORMATS.find((format) => format.claims(keys)) ?? jobFormat).read(mapping);
  } catch (error) {
    throw error instanceof Refusal ? new Refusal(error.code, error.problem, locate(error.path)) : error;
  }
}

function inFile<Value>(document: Document, found: readonly Found<Value>[] = []): Found<Value>[] {
  return found.map(({ value, origin }) => ({ value, origin: (field) => document.locate(origin(field)) }));
}

export function toWork(documents: readonly Document[]): Work {
  const read = documents.map((document) => ({ document, ...readContents(document) }));
  const queues = read.flatMap(({ document, queues }) => inFile(document, queues));
  const jobs = read.flatMap(({ document, jobs }) => inFile(document, jobs));
  return {
    queues: queues.map(({ value }) => value),
    jobs: jobs.map(({ value }) => value),
    locate(path) {
      const [, list, index, field = ""] = /^(jobs|queues)\[(\d+)\](.*)$/s.exec(path) ?? [];
      return (list === "jobs" ? jobs : queues)[Number(index)]?.origin(field) ?? path;
    },
  };
}

/**
 * The queues and jobs of YAML or JSON files, in order. The path "-" is standard input.
 * Throws a Refusal whose message names the file, the line, the field and the cause.
 */
export async function readWorkFile(...paths: string[]): Promise<Work> {
  const documents: Document[][] = [];
  for (const path of paths) documents.push(await readDocuments(path));
  return toWork(documents.flat());
}
