import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { retrying } from "../../infra/client/retry.js";
import { Misuse } from "../support/failure.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { selectingCommand, selectorOf, showChanged, whose } from "./selector.js";

export const command = selectingCommand("cancel", {
  queue: "the job set's queue; alone, all your jobs in this queue",
  owner: "this user's jobs in place of your own; alone, all of them",
  all: "everyone's jobs in the job set, or with --queue alone, in the queue",
})
  .description("Cancel jobs. A running one gets SIGTERM, and SIGKILL after its grace period.")
  .option("--reason <text>", "why, for the job's owner and the audit")
  .addHelpText(
    "after",
    examples([
      "muster cancel 1042",
      'muster cancel --job-set sweep --reason "bad data"',
      ["muster cancel --owner ada", "all of ada's jobs"],
      ["muster cancel --queue research --all", "everyone's jobs in that queue"],
    ]),
  )
  .action((jobIds, options) =>
    withConnection(options, async (connection) => {
      const { queue, jobSet, owner, all, reason } = options;
      const isNamed = Boolean(jobIds?.length || jobSet);
      if (all && !isNamed && !queue) throw new Misuse("--all needs a job set or a queue");
      const everyJob = !isNamed && Boolean(queue || owner);
      const selector = everyJob ? { queue, ...whose(options) } : selectorOf(jobIds, options);
      const request = { selector, reason, everyJob };
      const changed = await retrying(connection, () => connection.client(JobService).cancelJobs(request));
      const hint = everyJob && selector.own ? ' "--all" takes in the jobs of others.' : "";
      showChanged(options, changed, { done: "Cancelled", none: `No job was left to cancel.${hint}` });
    }),
  );
