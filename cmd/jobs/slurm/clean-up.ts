// Ends what a killed srun or salloc has left: see shepherd.ts.
import { text } from "node:stream/consumers";
import { JobService } from "../../../gen/muster/v1/job_service_pb.js";
import { SessionService } from "../../../gen/muster/v1/session_service_pb.js";
import { retrying } from "../../../infra/client/retry.js";
import { ignore } from "../../../infra/support/async.js";
import { runCommand } from "./command.js";
import type { Remains } from "./shepherd.js";

const KILLED = 137;

void runCommand({ name: "clean-up", usage: "", forms: [] }, async (call) => {
  const { sessions = [], step, allocation }: Remains = JSON.parse(await text(process.stdin));
  const connection = call.connection();
  const attempt = (send: () => Promise<unknown>): Promise<unknown> =>
    retrying(connection, send).catch(ignore);
  const client = connection.client(SessionService);
  await Promise.all(sessions.map((session) => attempt(() => client.closeSession({ session }))));
  if (step) await attempt(() => client.recordStep({ ...step, step: { ...step.step, exitCode: KILLED } }));
  if (allocation) {
    const request = { selector: { jobIds: [allocation] }, reason: "its srun or salloc was killed" };
    await attempt(() => connection.client(JobService).cancelJobs(request));
  }
  return 0;
});
