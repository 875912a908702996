import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { onTestFinished } from "vitest";
import { AssignmentSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { Cause } from "../../../gen/muster/v1/run_pb.js";
import { eventually } from "../../../test/support/process.js";
import { createLogger } from "../../support/logger.js";
import { podKey } from "../executor.js";
import { Ledger } from "../ledger.js";
import { openProcessExecutor } from "../process/open.js";
import { processTable } from "../supervisor/processes.js";

export const logger = createLogger({ level: "silent" });

export function tempDir() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "muster-agent-")));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export function sh(script, more = {}) {
  return { name: "main", command: ["sh", "-c", script], ...more };
}

export function assignmentOf(pod, more = {}) {
  const ref = { jobId: randomUUID(), runId: "1", pod: 0 };
  const containers = typeof pod === "string" ? { containers: [sh(pod)] } : pod;
  return create(AssignmentSchema, { ref, pod: containers, worldSize: 1, ...more });
}

export function isAlive(pid) {
  return processTable().info(Number(pid)) !== undefined;
}

/** A process executor with real processes and no server. */
export async function openBench(options = {}) {
  const dir = tempDir();
  const bench = {
    dir,
    ledger: undefined,
    executor: undefined,
    async open() {
      bench.ledger = new Ledger(logger);
      bench.executor = await openProcessExecutor(
        { dir, logger, advertise: "here", runAs: "self", ...options },
        bench.ledger,
      );
    },
    start(pod, more = {}) {
      const assignment = assignmentOf(pod, more);
      bench.ledger.assign(bench.executor, assignment);
      return assignment.ref;
    },
    stop(ref, immediately = false) {
      bench.ledger.stop(bench.executor, ref, { cause: Cause.CANCELLED, message: "enough", immediately });
    },
    report: (ref) => bench.ledger.reports().find((report) => podKey(report.ref) === podKey(ref)),
    started: (ref) => eventually(() => bench.report(ref)?.start),
    exited: (ref) => eventually(() => bench.report(ref)?.exit),
    async output(ref) {
      const output = { all: "", stdout: "", stderr: "", truncated: false };
      for (let cursor = 0n; ; ) {
        const page = await bench.executor.readOutput(ref, cursor, AbortSignal.abort());
        output.truncated ||= page.truncated;
        if (page.chunks.length === 0) return output;
        for (const { data, stderr } of page.chunks) {
          output.all += data.toString();
          output[stderr ? "stderr" : "stdout"] += data.toString();
        }
        cursor = page.cursor;
      }
    },
    printed: (ref, text) => eventually(async () => (await bench.output(ref)).all.includes(text)),
    async run(pod, more = {}) {
      const ref = bench.start(pod, more);
      const exit = await bench.exited(ref);
      const { start } = bench.report(ref);
      return { ref, start, exit, ...(start && (await bench.output(ref))) };
    },
    /** Shell that waits for `release(name)`. */
    gate: (name = "gate") => `until [ -e ${dir}/${name} ]; do sleep 0.05; done`,
    release: (name = "gate") => writeFileSync(join(dir, name), ""),
    read: (name) => eventually(() => readFileSync(join(dir, name), "utf8").trim() || false),
  };
  await bench.open();
  onTestFinished(async () => {
    bench.ledger.evict(bench.executor, { cause: Cause.EVICTED, message: "", immediately: true });
    await eventually(() => bench.ledger.reports().every(({ exit }) => exit));
    await bench.executor.close();
  });
  return bench;
}
