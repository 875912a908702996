import { clone, create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { recordHearings } from "../../domain/capacity/decide.js";
import { record } from "../../domain/decision.js";
import { reportNodes, reportPod } from "../../domain/workflows/agent-reports.js";
import { ADMIN, newJob } from "../../domain/workflows/testing/world.js";
import { PodReportSchema } from "../../gen/muster/v1/agent_service_pb.js";
import { NodeSpecSchema } from "../../gen/muster/v1/capacity_pb.js";
import { JobSchema, JobSelectorSchema } from "../../gen/muster/v1/job_service_pb.js";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import { listJobs } from "../../projections/queries/job-list.js";
import { readJob } from "../../projections/queries/jobs.js";
import { createMemoryReadModels } from "../engine/read-models.js";
import { createMemoryLog } from "../log/memory.js";
import { openCell } from "../server/open-cell.js";
import { createLogger } from "../support/logger.js";
import { submit } from "./submit.js";
import { watchJobs } from "./watch-jobs.js";

const AGENT = { cluster: "local", agentId: "agent", incarnation: "1" };
/** More than a watch keeps. */
const JOBS = 510;

test("a watch sends what a fresh read gives, through a retry and a node's silence", async () => {
  const [log, models] = [createMemoryLog(), createMemoryReadModels()];
  const logger = createLogger({ level: "silent" });
  const cell = await openCell({ log, models, logger, dir: "", leaseTimeoutMs: 600_000, address: "http://s" });
  const over = new AbortController();
  onTestFinished(() => cell.close());
  // The test says who is heard.
  cell.agents.close();
  const execute = (decide) => cell.engine.execute(ADMIN, decide);
  const hear = (heard) =>
    execute(({ capacity }, { nowMs }) =>
      record(recordHearings(capacity, [{ agentId: AGENT.agentId, heard, lastHeardMs: nowMs }])),
    );
  const report = ({ id, runs }, news) =>
    execute((state, { nowMs }) => {
      const ref = { jobId: id, runId: runs.at(-1).id };
      return reportPod(state, AGENT, create(PodReportSchema, { ref, ...news }), nowMs);
    });
  const jobs = Array.from({ length: JOBS }, () => newJob({ jobSet: "s", spec: { retries: 1 } }));
  await submit(cell, ADMIN, { jobs });

  const sent = new Map();
  const selector = create(JobSelectorSchema, { jobSet: "s" });
  const watching = (async () => {
    for await (const job of watchJobs(cell, ADMIN, { selector, untilEnded: false, signal: over.signal }))
      sent.set(job.id, clone(JobSchema, job));
  })().catch((error) => error);
  const agreeing = (holds) =>
    vi.waitFor(
      () => {
        const fresh = listJobs(cell.views, {}, JOBS)
          .reverse()
          .map((row) => ({ ...readJob(cell.views, row), spec: undefined }));
        expect(holds(fresh), String(holds)).toBe(true);
        expect([...sent.values()]).toEqual(fresh.map((job) => clone(JobSchema, job)));
        return fresh;
      },
      { timeout: 20_000, interval: 250 },
    );
  const countCutOff = (all) => all.filter(({ runs }) => runs.at(-1).pods[0].outOfContact).length;

  await agreeing(() => true);
  const node = create(NodeSpecSchema, { name: "n", resources: { cpu: "10000", memory: "100Ti" } });
  await execute((state) => reportNodes(state, AGENT, [node]));
  await hear(true);
  const [first, second, ...rest] = await agreeing((all) => all.every(({ runs }) => runs.length === 1));
  await Promise.all([first, second, rest.at(-1)].map((job) => report(job, { start: {} })));
  await report(first, { exit: { cause: Cause.EXIT_CODE, exitCode: 1 } });
  await report(second, { exit: { exitCode: 0 } });
  await agreeing(([retried]) => retried.runs.length === 2);
  await hear(false);
  await agreeing((all) => countCutOff(all) === JOBS - 1);
  await hear(true);
  await agreeing((all) => countCutOff(all) === 0);
  over.abort();
  expect(await watching).toBe(over.signal.reason);
}, 60_000);
