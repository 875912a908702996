import { copyFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { Sqlite } from "../../projections/sqlite.js";
import { startMuster } from "../support/muster.js";

const job = { spec: { pods: [{ containers: [{ name: "main", command: ["echo", "x".repeat(4000)] }] }] } };

test("the read models' file keeps up with their WAL, and survives a kill", async () => {
  const muster = await startMuster();
  onTestFinished(() => muster.close());
  for (let count = 0; count < 8; count++) await muster.jobs.submitJobs({ jobs: Array(500).fill(job) });
  const jobsInFileAlone = () => {
    copyFileSync(`${muster.serverDir}/views/views.db`, muster.path("copy.db"));
    const db = new Sqlite(muster.path("copy.db"));
    try {
      return db.prepare("SELECT count(*) FROM jobs").pluck().get();
    } finally {
      db.close();
    }
  };
  await expect.poll(jobsInFileAlone, { timeout: 30_000 }).toBeGreaterThan(1000);
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    await muster.jobs.submitJobs({ jobs: Array(3000).fill(job) });
    await muster.server.stop(signal);
    await muster.start();
  }
  expect((await muster.queues.listQueues({})).queues).toMatchObject([{ queuedJobs: 10_000 }]);
});
