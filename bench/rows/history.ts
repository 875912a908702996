// A log of a million jobs: its replay, queries through the server's port, and an upgrade.
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ListJobsRequestSchema } from "../../gen/muster/v1/job_service_pb.js";
import { JobState } from "../../gen/muster/v1/run_pb.js";
import { UsageService } from "../../gen/muster/v1/usage_service_pb.js";
import type { Bench, Row } from "../harness/bench.js";
import { timed, verify } from "../harness/figures.js";
import { idOf, NODES, QUEUES, RUNNING } from "../work/history-log.js";
import { compareUpgrades, type History, openHistory } from "../work/history-server.js";

const GOAL = { atMost: 200 };
const PAGE = 100;
const { QUEUED, FAILED, SUCCEEDED } = JobState;

const FILTERS: MessageInitShape<typeof ListJobsRequestSchema>[] = [
  {},
  { queue: "queue-7" },
  { owner: "user-7" },
  { jobSet: "set-7" },
  { states: [FAILED] },
  { states: [SUCCEEDED] },
  { queue: "queue-7", states: [SUCCEEDED, FAILED] },
  { owner: "user-7", states: [SUCCEEDED] },
];
const PAST_FILTERS = [...FILTERS, { states: [QUEUED] }, { states: [JobState.RUNNING] }];
/** These match little or nothing, so no scan can stop early. */
const RARE_FILTERS = [
  { owner: "nobody" },
  { owner: "nobody", states: [FAILED, QUEUED] },
  { queue: "queue-8", owner: "user-7" },
];

async function timeQueries(bench: Bench, { muster, jobs, end }: History): Promise<void> {
  // Early, midway, and twice while a fifth of all the jobs wait.
  const moments = [0.15, 0.5, 0.85, 0.95].map((part) => ({
    at: { case: "position" as const, value: BigInt(Math.floor(end * part)) },
  }));

  const slowest = (title: string, queries: (() => Promise<unknown>)[], goal = {}): Promise<void> =>
    bench.measure(
      title,
      "ms",
      async () => {
        const times: number[] = [];
        for (const query of queries) times.push(await timed(query));
        return Math.max(...times);
      },
      goal,
    );
  const page = (filter: object, matches: boolean) => async (): Promise<void> => {
    const request = { allOwners: true, pageSize: PAGE, ...filter };
    const found = (await muster.jobs.listJobs(request)).jobs.length;
    verify("pages with the jobs expected", Number(found > 0 === matches), 1);
  };
  const pages = (filters: object[], at?: object): (() => Promise<void>)[] => [
    ...filters.map((filter) => page({ ...filter, at }, true)),
    ...RARE_FILTERS.map((filter) => page({ ...filter, at }, false)),
  ];
  await page({}, true)();

  await slowest("A filtered page of jobs, the slowest filter", pages(FILTERS), GOAL);
  const timeline = (job: number) => async (): Promise<void> => {
    const { entries } = await muster.log.listEvents({ jobs: { jobIds: [idOf(job)] } });
    verify("events of a job", entries.length, 6);
  };
  await slowest("A job's timeline", [0, jobs / 2, jobs - 1].map(timeline), GOAL);
  await slowest(
    "A page of jobs --at, the slowest filter and moment",
    moments.flatMap((at) => pages(PAST_FILTERS, at)),
    GOAL,
  );
  const queues = moments.map(
    (at) => async () => verify("queues", (await muster.queues.listQueues({ at })).queues.length, QUEUES),
  );
  await slowest("Queues --at", queues, GOAL);
  const nodes = moments.map((at) => async () => {
    const { nodes } = await muster.nodes.listNodes({ at });
    verify("nodes", nodes.length, NODES);
    verify(
      "thousands of jobs on them",
      Math.round(nodes.flatMap(({ jobIds }) => jobIds).length / RUNNING),
      1,
    );
  });
  await slowest("Nodes --at", nodes, GOAL);
  const usage = async (): Promise<void> => {
    const { rows } = await muster.client(UsageService).getUsage({});
    verify(
      "runs",
      rows.reduce((sum, { runs }) => sum + runs, 0),
      jobs,
    );
  };
  await slowest("Usage over the whole log", [usage]);
}

export const row: Row = {
  async run(bench) {
    const history = await openHistory(bench, bench.size(20_000, 1_000_000));
    const title = `A first start on ${history.jobs} finished jobs, which builds the read models`;
    bench.record(title, (history.end / history.replayMs) * 1000, "events a second");
    await timeQueries(bench, history);
    await compareUpgrades(bench, history, await openHistory(bench, bench.size(2000, 10_000)));
  },
};
