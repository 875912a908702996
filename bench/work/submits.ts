import { person } from "../../test/support/people.js";
import type { Bench, Settings } from "../harness/bench.js";
import { timed, verify } from "../harness/figures.js";
import { pathOf } from "../harness/grpc.js";
import { h2load, type Load } from "../harness/load.js";
import { condaProgram } from "../harness/programs.js";
import { startEtcd } from "../peers/etcd.js";
import { startNomad } from "../peers/nomad.js";
import { BATCH, countJobs, SUBMIT, submission, UNREACHED_RATE_LIMIT } from "./jobs.js";

const CALLERS = 64;
const BATCH_CALLERS = 4;

type Turn = () => Promise<number>;

export async function installPeers({ without }: Settings, ...names: string[]): Promise<void> {
  for (const name of names) if (!without.includes(name)) await condaProgram(name);
}

/** The first turn is not counted. */
export async function warmed(turn: Turn): Promise<Turn> {
  await turn();
  return turn;
}

/** A user's submits. Gives jobs a second, until the last answer and until the read models have them all. */
async function musterSubmits(bench: Bench, kafka: string | undefined, jobsEach: number, load: Load) {
  const muster = await bench.muster({ kafka, args: UNREACHED_RATE_LIMIT });
  const { secret: token } = await person(muster, "bench");
  const request = { ...load, url: muster.url + pathOf(SUBMIT), token, message: submission(jobsEach) };
  const jobs = load.calls * jobsEach;
  let expected = 0;
  return async (): Promise<{ answered: number; projected: number }> => {
    const answered = (await h2load(muster, request)) * jobsEach;
    const lagMs = await timed(() => muster.nodes.listNodes({}));
    expected += jobs;
    verify("queued jobs", (await countJobs(muster)).queued, expected);
    return { answered, projected: jobs / (jobs / answered + lagMs / 1000) };
  };
}

async function etcdPuts(bench: Bench): Promise<Turn | undefined> {
  if (!bench.wants("etcd")) return undefined;
  const etcd = await startEtcd(bench);
  return warmed(() => etcd.put({ calls: bench.size(640, 20_000), callers: CALLERS }));
}

async function nomadSubmits(bench: Bench): Promise<Turn | undefined> {
  if (!bench.wants("nomad")) return undefined;
  const nomad = await startNomad(bench);
  return warmed(() => nomad.submit({ calls: bench.size(128, 2000), callers: CALLERS }));
}

export async function compareSingleSubmits(bench: Bench, kafka?: string): Promise<void> {
  const turn = await musterSubmits(bench, kafka, 1, { calls: bench.size(640, 20_000), callers: CALLERS });
  await bench.compare({
    title: `Durable submits of one job, ${CALLERS} callers`,
    unit: "a second",
    sides: {
      muster: await warmed(async () => (await turn()).answered),
      nomad: await nomadSubmits(bench),
      etcd: await etcdPuts(bench),
    },
    goals: kafka ? {} : { nomad: { atLeast: 5 } },
  });
}

export async function compareBatchSubmits(bench: Bench, kafka?: string): Promise<void> {
  const turn = await musterSubmits(bench, kafka, BATCH, { calls: bench.size(4, 80), callers: BATCH_CALLERS });
  await bench.compare({
    title: `Jobs submitted ${BATCH} a request, and projected`,
    unit: "a second",
    sides: { muster: await warmed(async () => (await turn()).projected), etcd: await etcdPuts(bench) },
    goals: kafka ? {} : { etcd: { atLeast: 1 } },
  });
}
