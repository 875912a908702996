import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { JobService, SubmitJobsRequestSchema } from "../../gen/muster/v1/job_service_pb.js";
import { shellJob } from "../../test/support/muster.js";
import type { Row } from "../harness/bench.js";
import { percentile, residentMB, timed, verify } from "../harness/figures.js";
import { encode, Grpc, pathOf } from "../harness/grpc.js";
import { drive } from "../harness/load.js";

const JOBS_PER_CALL = 1_000;
const PROBE_PAUSE_MS = 10;
const { submitJobs, getJob } = JobService.method;

/** The peak of the process that takes a snapshot, if one runs. */
function childMB(pid: number): number {
  const path = `/proc/${pid}/task/${pid}/children`;
  try {
    return (existsSync(path) && residentMB(Number(readFileSync(path, "utf8")), "VmHWM")) || 0;
  } catch {
    return 0;
  }
}

export const row: Row = {
  async run(bench) {
    const count = bench.size(60_000, 1_000_000);
    const title = `${count.toLocaleString("en")} queued jobs`;
    const muster = await bench.muster();
    const open = (): Grpc => {
      const grpc = new Grpc(muster.url, muster.token);
      bench.defer(() => grpc.close());
      return grpc;
    };
    const loader = open();
    const request = encode(SubmitJobsRequestSchema, { jobs: Array(JOBS_PER_CALL).fill(shellJob("true")) });
    await drive({ calls: count / JOBS_PER_CALL, callers: 2 }, () => loader.send(pathOf(submitJobs), request));
    await muster.jobs.listJobs({});

    // The next snapshot falls due at once, and has all the jobs.
    await muster.server.kill();
    await muster.start(["--snapshot-every", "1"]);
    const [prober, latencies] = [open(), [] as number[]];
    let takerMB = 0;
    while (!muster.server.stderr.includes("took a snapshot")) {
      let jobId = "";
      const submit = async (): Promise<void> => {
        jobId = (await prober.call(submitJobs, { jobs: [shellJob("true")] })).jobs[0]?.jobId ?? "";
      };
      latencies.push(await timed(submit), await timed(() => prober.call(getJob, { jobId })));
      takerMB = Math.max(takerMB, childMB(muster.server.pid));
      await sleep(PROBE_PAUSE_MS);
    }
    bench.record(`${title}: p99 of calls while a snapshot is taken`, percentile(latencies, 0.99), "ms", {
      atMost: 100,
    });
    bench.record(`${title}: the peak of the process that takes it`, takerMB, "MB");

    const restart = async (): Promise<number> => {
      await muster.server.kill();
      return timed(async () => {
        await muster.start();
        await muster.submit("true");
      });
    };
    await bench.measure(`${title}: from a restart to the first write`, "ms", restart, { atMost: 10_000 });
    verify("snapshots restored", muster.server.stderr.split("restored the snapshot").length - 1, 1);
    bench.record(
      `${title}: the server's peak after a restart`,
      residentMB(muster.server.pid, "VmHWM"),
      "MB",
      { atMost: 1_000 },
    );
  },
};
