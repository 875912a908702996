import { PassThrough } from "node:stream";
import { Code, ConnectError, createRouterTransport } from "@connectrpc/connect";
import { expect, onTestFinished, test } from "vitest";
import { AgentService } from "../../gen/muster/v1/agent_service_pb.js";
import { Cause } from "../../gen/muster/v1/run_pb.js";
import { eventually } from "../../test/support/process.js";
import { startAgent } from "./agent.js";
import { assignmentOf, logger, tempDir } from "./testing/bench.js";

/** An agent, and a server that says what the test tells it to. */
async function converse({ dir = tempDir(), refusal = undefined } = {}) {
  const sessions = [];
  const transport = createRouterTransport(({ rpc }) =>
    rpc(AgentService.method.session, async function* (messages) {
      if (refusal) throw refusal;
      const outbox = new PassThrough({ objectMode: true });
      const heard = [];
      const all = (kind) => heard.filter((message) => message.case === kind).map(({ value }) => value);
      const say = (kind, value) => outbox.write({ kind: { case: kind, value } });
      const hear = (kind, wanted = () => true) => eventually(() => all(kind).find(wanted));
      sessions.push({ all, say, hear, drop: () => outbox.end() });
      say("welcome", { heartbeatIntervalMs: 100 });
      void (async () => {
        for await (const { kind } of messages) heard.push(kind);
      })()
        .catch(() => {})
        .finally(() => outbox.end());
      yield* outbox;
    }),
  );
  const agent = await startAgent({ dir, logger, connection: { transport }, node: "n", runAs: "self" });
  onTestFinished(() => agent.close());
  return { agent, dir, session: (index = 0) => eventually(() => sessions[index]) };
}

test("a repeated assignment runs once, and each hello lists the pods not yet forgotten", async () => {
  const { session, dir } = await converse();
  const first = await session();
  const [kept, forgotten] = [assignmentOf(`echo ran >>${dir}/runs; cat ${dir}/runs`), assignmentOf("true")];
  for (const assignment of [kept, kept, forgotten]) first.say("assign", assignment);
  await eventually(() => first.all("report").filter(({ exit }) => exit).length === 2);
  first.say("assign", kept);
  first.say("forget", forgotten.ref);
  first.say("readOutput", { requestId: 5, ref: kept.ref });
  const { chunks, complete } = await first.hear("output", ({ requestId }) => requestId === 5);
  expect([Buffer.from(chunks[0].data).toString(), complete]).toEqual(["ran\n", true]);
  await first.hear("heartbeat");
  first.drop();
  const hello = await (await session(1)).hear("hello");
  expect(hello.pods).toMatchObject([{ ref: kept.ref, exit: { exitCode: 0 } }]);
});

test("a pod that the agent does not have is reported as cancelled, and has no output", async () => {
  const server = await (await converse()).session();
  const { ref } = assignmentOf("true");
  server.say("stop", { ref });
  server.say("readOutput", { ref });
  expect((await server.hear("report")).exit.cause).toBe(Cause.CANCELLED);
  expect((await server.hear("output")).error).toMatch("no output");
});

test("an agent keeps its id with its directory, which it does not share", async () => {
  const { agent, dir, session } = await converse();
  const before = await (await session()).hear("hello");
  await expect(converse({ dir })).rejects.toThrow("in use");
  await agent.close();
  const after = await (await (await converse({ dir })).session()).hear("hello");
  expect(after.agentId).toBe(before.agentId);
  expect(after.incarnation).not.toBe(before.incarnation);
});

test("an agent that leaves evicts its pods, then removes its node", async () => {
  const { agent, session } = await converse();
  const server = await session();
  server.say("assign", assignmentOf("sleep 600"));
  await server.hear("report");
  const closed = agent.close({ stopJobs: true });
  const { ref, exit } = await server.hear("report", (report) => report.exit);
  server.say("forget", ref);
  await closed;
  expect(exit.cause).toBe(Cause.EVICTED);
  expect(server.all("nodes")).toMatchObject([{ nodes: [{ unschedulable: true }] }, { nodes: [] }]);
});

test("a refusal that will not change ends the agent with its reason", async () => {
  const { agent } = await converse({ refusal: new ConnectError("that name is taken", Code.AlreadyExists) });
  expect((await agent.failed).message).toBe("the server refused this agent: that name is taken");
});
