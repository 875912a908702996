// What nearly every user of the client needs. All other messages are under `muster/v1/`.
export { Code, ConnectError } from "@connectrpc/connect";
export type { Job, NewJob, Output, Run } from "../../gen/muster/v1/job_service_pb.js";
export type { LogEntry } from "../../gen/muster/v1/log_service_pb.js";
export { Cause, JobState } from "../../gen/muster/v1/run_pb.js";
export type { Services } from "./services.js";
