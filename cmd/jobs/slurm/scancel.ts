import { Code, ConnectError } from "@connectrpc/connect";
import { JobService } from "../../../gen/muster/v1/job_service_pb.js";
import { SignalScope } from "../../../gen/muster/v1/spec_pb.js";
import { hasEnded } from "../../../infra/client/jobs.js";
import { retrying } from "../../../infra/client/retry.js";
import { formsOf } from "../../../infra/formats/slurm/options.js";
import { parseSignal } from "../../../infra/formats/slurm/values.js";
import { runCommand } from "./command.js";
import { filterOf, jobsOf, ownersIn } from "./filters.js";
import { distinct, findJobs, idOf, Users } from "./find.js";

const MAX_IDS = 10_000;
const FILTERS = "user,u= me name,jobname,n= state,t= partition,p= account,A= nodelist,w=";
const forms = formsOf(`${FILTERS} signal,s= batch,b full,f quiet,Q`);

void runCommand(
  { name: "scancel", usage: "[OPTIONS] [JOB[_INDEX]]...", forms },
  async ({ options, words, connection, warn }) => {
    const names = words.flatMap((word) => word.split(/,(?![^[]*\])|\s+/)).filter(Boolean);
    if (names.length === 0 && !formsOf(FILTERS).some(({ name }) => options.has(name)))
      throw new Error("No job identification provided");
    if (names.some((name) => name.includes(".")))
      throw new Error("one step cannot be cancelled by its id; send its srun SIGTERM");
    const signal = options.read("signal", parseSignal) ?? "SIGKILL";
    const [users, found] = await Promise.all([Users.of(connection()), findJobs(connection(), names)]);
    const { SLURM_JOB_ID: own, SLURM_ARRAY_JOB_ID: array } = process.env;
    for (const [index, name] of options.has("quiet") ? [] : names.entries()) {
      if (found[index]?.length === 0) warn(`there is no job ${name}`);
      if (name === own && name === array)
        warn(`here ${name} means this task alone; ${name}_* means its whole array`);
    }
    // Others' jobs are touched only if their ids or their owner are named, even for an admin.
    const jobs =
      names.length > 0
        ? distinct(found)
        : await jobsOf(connection(), ownersIn(options, users) ?? [users.caller]);
    // The newest go first, so that none starts in the room of another that has just gone.
    const chosen = jobs
      .filter(filterOf(options, users))
      .filter((job) => !hasEnded(job))
      .reverse();
    const client = connection().client(JobService);
    const scopes = options.has("full")
      ? [SignalScope.STEPS, SignalScope.MAIN]
      : [options.has("batch") ? SignalScope.MAIN : SignalScope.STEPS];
    for (let start = 0; start < chosen.length; start += MAX_IDS) {
      const some = chosen.slice(start, start + MAX_IDS);
      const selector = { jobIds: some.map(({ id }) => id) };
      try {
        if (signal === "SIGKILL") await retrying(connection(), () => client.cancelJobs({ selector }));
        else for (const scope of scopes) await client.signalJobs({ selector, signal, scope });
      } catch (error) {
        const { code, rawMessage } = ConnectError.from(error);
        const other = code === Code.PermissionDenied && some.find(({ owner }) => owner !== users.caller);
        throw other ? new Error(`job ${idOf(other)} is not yours: ${rawMessage}`) : error;
      }
    }
    return 0;
  },
);
