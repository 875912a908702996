import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { ADMIN, newJob } from "../../../domain/workflows/testing/world.js";
import { AgentMessageSchema } from "../../../gen/muster/v1/agent_service_pb.js";
import { JobState } from "../../../gen/muster/v1/run_pb.js";
import { findJob } from "../../../projections/queries/jobs.js";
import { createMemoryReadModels } from "../../engine/read-models.js";
import { createMemoryLog } from "../../log/memory.js";
import { submit } from "../../operations/submit.js";
import { openCell } from "../../server/open-cell.js";
import { createLogger } from "../../support/logger.js";
import { Mailbox } from "../../support/mailbox.js";

async function cellWithAgent() {
  const cell = await openCell({
    ...{ log: createMemoryLog(), models: createMemoryReadModels(), dir: "", address: "" },
    logger: createLogger({ level: "silent" }),
    leaseTimeoutMs: 60_000,
  });
  onTestFinished(() => cell.close());
  const value = { cluster: "local", agentId: "a", nodes: [{ name: "a", resources: { cpu: "8" } }] };
  const incoming = new Mailbox();
  incoming.send(create(AgentMessageSchema, { kind: { case: "hello", value } }));
  const orders = cell.agents.serve(ADMIN, incoming, new AbortController().signal)[Symbol.asyncIterator]();
  await orders.next();
  return {
    cell,
    incoming,
    nextOrder: async () => (await orders.next()).value.kind,
    submitOne: async () => (await submit(cell, ADMIN, { jobs: [newJob()] }))[0].jobId,
    nextAssigned: async () => (await orders.next()).value.kind.value.ref.jobId,
  };
}

test("an order that cannot be sent fails its own job, and the agent stays for the others", async () => {
  const { cell, submitOne, nextAssigned } = await cellWithAgent();
  vi.spyOn(cell.agents.sessionOf("a"), "send").mockImplementationOnce(() => JSON.parse("{"));
  const [unlucky, other] = await Promise.all([submitOne(), submitOne()]);
  expect(await nextAssigned()).toBe(other);
  await vi.waitFor(() => expect(findJob(cell.views, unlucky).state).toBe(JobState.FAILED), 30_000);
});

test("a round of orders that fails is tried again, on the same connection", async () => {
  const { cell, submitOne, nextAssigned } = await cellWithAgent();
  await cell.query(() => undefined);
  vi.spyOn(cell.engine, "read").mockRejectedValueOnce(new Error("a bug"));
  const jobId = await submitOne();
  expect(await nextAssigned()).toBe(jobId);
});

test("the rest of a gang of jobs starts although its first ends as soon as it has started", async () => {
  const { cell, incoming, nextOrder } = await cellWithAgent();
  const member = newJob({ spec: { gang: { id: "g", size: 2 } } });
  const [, second] = await submit(cell, ADMIN, { jobs: [member, member] });
  const value = { ref: (await nextOrder()).value.ref, start: {}, exit: { exitCode: 0 } };
  incoming.send(create(AgentMessageSchema, { kind: { case: "report", value } }));
  const orders = [await nextOrder(), await nextOrder()];
  expect(orders.find((order) => order.case === "assign").value.ref.jobId).toBe(second.jobId);
});
