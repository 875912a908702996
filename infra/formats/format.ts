import type { NewJob } from "../../gen/muster/v1/job_service_pb.js";
import type { Queue } from "../../gen/muster/v1/queue_pb.js";
import type { Mapping } from "./kubernetes/tree.js";

/** A job or queue read from a document. */
export interface Found<Value> {
  readonly value: Value;
  /** The document's own name for a field of the value, such as `.spec.pods[0]`, or for "", the whole of it. */
  origin(field: string): string;
}

export interface Contents {
  readonly queues?: readonly Found<Queue>[];
  readonly jobs?: readonly Found<NewJob>[];
}

/** A kind of document that `muster submit` takes. */
export interface Format {
  /** Whether a document with these top-level keys, as `foldKey` gives them, is meant as this kind. */
  claims(keys: ReadonlySet<string>): boolean;
  /** Throws a Refusal whose path is a field of the document. */
  read(document: Mapping): Contents;
}
