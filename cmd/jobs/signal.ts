import { SIGNAL_HINT, signalNamed } from "../../domain/jobs/signals.js";
import { JobService } from "../../gen/muster/v1/job_service_pb.js";
import { SignalScope } from "../../gen/muster/v1/spec_pb.js";
import { Misuse } from "../support/failure.js";
import { withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { selectingCommand, selectorOf, showChanged } from "./selector.js";

export const command = selectingCommand("signal")
  .description(
    "Send running jobs a signal. It goes to each process that handles it, or to all if none does. " +
      "After TERM, INT, QUIT or the job's own warning, its run no longer ends as a success.",
  )
  .usage("[options] [job...] <signal>")
  .option("--main", "only to the job's first process")
  .addHelpText("after", examples(["muster signal 1042 USR1", "muster signal --job-set sweep HUP"]))
  .action((words, options) =>
    withConnection(options, async (connection) => {
      const signal = signalNamed(words?.at(-1) ?? "");
      if (!signal) throw new Misuse(`end with a signal: ${SIGNAL_HINT}`);
      const selector = selectorOf(words?.slice(0, -1), options);
      const scope = options.main ? SignalScope.MAIN : SignalScope.UNSPECIFIED;
      // Not repeated after an outage, which could send it twice.
      const changed = await connection.client(JobService).signalJobs({ selector, signal, scope });
      showChanged(options, changed, { done: `Sent ${signal} to`, none: "None of these jobs is running." });
      if (changed.jobIds.length === 0) process.exitCode = 1;
    }),
  );
