import { constants } from "node:os";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { Option } from "@commander-js/extra-typings";
import type { ExecTargetSchema } from "../../gen/muster/v1/session_service_pb.js";
import type { Connection } from "../../infra/client/connection.js";
import { JobSession } from "../../infra/client/session.js";
import { untilSignal } from "../support/lifecycle.js";
import { clientCommand, withConnection } from "../support/options/client.js";
import { examples } from "../support/options/help.js";
import { collectPairs, parseCount, parseName } from "../support/options/parsers.js";
import { note } from "../support/output/print.js";
import { copyOutput, feed, terminalSize, terminalType } from "./terminal.js";

const SIGNAL_BASE = 128;
const HUNG_UP = SIGNAL_BASE + constants.signals.SIGHUP;

export const rankOption = new Option(
  "--rank <rank>",
  "which of a gang's pods (default: the first)",
).argParser(parseCount);

export interface Execution
  extends Omit<MessageInitShape<typeof ExecTargetSchema>, "env" | "terminal" | "$typeName"> {
  readonly rank?: number;
  readonly env?: Readonly<Record<string, string>>;
  readonly pty?: boolean;
}

/** Runs a command in a job with this process's streams, and gives its exit code. */
export async function execute(
  connection: Connection,
  jobId: string,
  { rank, pty, env, ...rest }: Execution,
): Promise<number> {
  const variables = Object.entries({ ...(pty && { TERM: terminalType() }), ...env }).map(([name, value]) => ({
    name,
    value,
  }));
  const value = { ...rest, env: variables, terminal: pty ? terminalSize() : undefined };
  const session = await JobSession.open(connection, {
    jobId,
    rank,
    target: { kind: { case: "exec", value } },
  });
  const input = pty || rest.stdin ? feed(session, !!pty) : undefined;
  // The command gets the first Ctrl-C. The second hangs up on it, as does one that cannot be passed on.
  const interrupted = untilSignal(["SIGINT"]).then((name) => {
    const again = untilSignal(["SIGINT"]);
    return Promise.race([
      again,
      session.signal(name).then(
        () => again,
        () => name,
      ),
    ]);
  });
  const stops = [interrupted, untilSignal(["SIGTERM", "SIGHUP"]), ...(input ? [input.left] : [])];
  const end = await Promise.race([session.read(copyOutput), ...stops]).finally(() => {
    input?.stop();
    return session.close();
  });
  if (typeof end === "string") return end === "left" ? HUNG_UP : SIGNAL_BASE + constants.signals[end];
  if (end.message) note(`muster: ${end.message}`);
  return end.exitCode;
}

export const command = clientCommand("exec")
  .description(
    "Run a command inside a running job, with its account, environment, devices and limits, and exit with " +
      "the command's exit code. It is for the job's owner and admins.",
  )
  .usage("[options] <job> -- <command...>")
  .argument("<job>", "its number or id")
  .argument("<command...>", "the program and its arguments")
  .addOption(rankOption)
  .option("-i, --stdin", "send it standard input")
  .option("--pty", 'give it a terminal; "~." at the start of a line hangs up')
  .option("-e, --env <name=value>", "a further variable; repeat for more", collectPairs)
  .option("--workdir <dir>", "its working directory (default: the job's)", parseName)
  .option("--container <name>", "which of the pod's containers (default: the first)", parseName)
  .addHelpText(
    "after",
    examples(["muster exec 1042 -- nvidia-smi", "muster exec 1042 --rank 3 --pty -- htop"]),
  )
  .action((jobId, words, options) =>
    withConnection(options, async (connection) => {
      const { rank, stdin, pty, env, workdir: workingDir, container } = options;
      process.exitCode = await execute(connection, jobId, {
        command: words,
        rank,
        stdin,
        pty,
        env,
        workingDir,
        container,
      });
    }),
  );
