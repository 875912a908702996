import { connect } from "node:http2";
import { gzipSync } from "node:zlib";
import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { CoordinationService } from "../../../gen/coordination/tensorflow_pb.js";
import { RelayService } from "../../../gen/muster/v1/relay_service_pb.js";
import { Mailbox } from "../../../infra/support/mailbox.js";
import { codeOf, dial, newGroup, task } from "../../support/coordination.js";
import { useMuster } from "../../support/muster.js";
import { person } from "../../support/people.js";

const muster = useMuster();
const RPC = CoordinationService.method;

/** Sends a call as a relay would, over a stream of its own. */
async function carry<Rpc extends (typeof RPC)[keyof typeof RPC]>(
  [target, id]: [string, string],
  rpc: Rpc,
  fields: MessageInitShape<Rpc["input"]>,
  connection = muster.connection,
) {
  const [outgoing, stream] = [new Mailbox<object>(), new AbortController()];
  const request = toBinary(rpc.input, create(rpc.input, fields));
  const method = `/${CoordinationService.typeName}/${rpc.name}`;
  outgoing.send({ calls: [{ id, target: `coordinator/${target}`, method, request, peer: "p" }] });
  try {
    for await (const { replies } of connection.client(RelayService).carry(outgoing, stream)) {
      if (replies[0]) return { code: replies[0].code, response: fromBinary(rpc.output, replies[0].response) };
    }
  } finally {
    outgoing.close();
    stream.abort();
  }
}

async function startRelay(id: string) {
  const relay = muster.spawn(["relay", "--coordinator", id]);
  onTestFinished(async () => void (await relay.stop()));
  return relay.until(() => /^\S+:\d+$/m.exec(relay.stdout)?.[0]);
}

test("a call that is sent again has its effect once and gets its first answer, even after a crash", async () => {
  const { id, tf, registerBoth, meet, shutDown } = await newGroup(muster, {
    shutdownBarrierTimeoutInMs: 600_000n,
  });
  await registerBoth();
  const barrier = { barrierId: "b", sourceTask: task(0), barrierTimeoutInMs: 600_000n };
  const calls = [
    () => carry([id, "insert"], RPC.insertKeyValue, { kv: { key: "k", value: Uint8Array.of(1) } }),
    () => carry([id, "increment"], RPC.incrementKeyValue, { key: "n", increment: 5n }),
    () => carry([id, "barrier"], RPC.barrier, barrier),
    () => carry([id, "shutdown"], RPC.shutdownTask, { sourceTask: task(0) }),
  ];
  const all = (count: number) => Promise.all(calls.slice(0, count).map((call) => call()));
  const [first, copies] = await Promise.all([all(3), all(3), meet(1)]);
  expect([first.map((reply) => reply?.code), copies]).toEqual([[0, 0, 0], first]);

  await Promise.all([meet(0, 1n), meet(1, 1n), tf.deleteKeyValue({ key: "k" })]);
  expect(await all(3)).toEqual(first);
  expect(await codeOf(tf.tryGetKeyValue({ key: "k" }))).toBe("NotFound");
  expect([...((await tf.tryGetKeyValue({ key: "n" })).kv?.value ?? [])]).toEqual([0x35]);

  const [last] = await Promise.all([calls[3](), shutDown(1)]);
  await muster.restart("SIGKILL");
  expect([last?.code, await all(4)]).toEqual([0, [...first, last]]);
});

test("increments through a relay count once each, whenever the server is killed", async () => {
  const { tf } = dial(await startRelay((await newGroup(muster)).id));
  const counts: number[] = [];
  let done = false;
  const callers = Array.from({ length: 16 }, async () => {
    for (let calls = 0; calls < 5000 && !done; calls++) {
      const { kv } = await tf.incrementKeyValue({ key: "n", increment: 1n });
      counts.push(Number(Buffer.from(kv?.value ?? []).toString()));
    }
  });
  for (let crashes = 0; crashes < 2; crashes++) {
    await expect.poll(() => counts.length, { timeout: 60_000 }).toBeGreaterThan(counts.length + 50);
    await muster.restart("SIGKILL");
  }
  done = true;
  await Promise.all(callers);
  expect(counts.sort((a, b) => a - b)).toEqual(counts.map((_, index) => index + 1));
});

test("a relay answers heartbeats for a frozen server, which blames nobody when it thaws", async () => {
  const group = await newGroup(muster, { heartbeatTimeoutInMs: 4000n });
  const { tf } = dial(await startRelay(group.id));
  const request = { sourceTask: task(0), incarnation: 1n };
  const { leaderIncarnation } = await tf.registerTask(request);
  muster.server.signal("SIGSTOP");
  try {
    for (let beats = 0; beats < 3; beats++) {
      expect(await tf.heartbeat(request, { timeoutMs: 4500 })).toMatchObject({ leaderIncarnation });
    }
  } finally {
    muster.server.signal("SIGCONT");
  }
  await tf.insertKeyValue({ kv: { key: "thawed" } });
  expect([await codeOf(tf.heartbeat(request)), (await group.show()).blame]).toEqual(["OK", undefined]);
});

test("only a coordinator's owner may relay to it", async () => {
  const { id } = await newGroup(muster);
  const { connection } = await person(muster, "eve");
  expect((await carry([id, "x"], RPC.tryGetKeyValue, {}, connection))?.code).toBe(7);
  expect((await carry(["nothing", "x"], RPC.tryGetKeyValue, {}))?.code).toBe(5);
});

test("a relay refuses what is not one well-formed message", async () => {
  const session = connect(`http://${(await newGroup(muster)).address}`);
  onTestFinished(() => session.destroy());
  const send = (name: string, flag: number, body: Uint8Array, length = body.length) =>
    new Promise((resolve) => {
      const head = Buffer.of(flag, 0, 0, 0, 0);
      head.writeUInt32BE(length, 1);
      const headers = { ":method": "POST", "content-type": "application/grpc", "grpc-encoding": "gzip" };
      const stream = session.request({ ...headers, ":path": `/${CoordinationService.typeName}/${name}` });
      stream.on("response", (response) => resolve(response["grpc-status"])).end(Buffer.concat([head, body]));
    });
  const codes = await Promise.all([
    send("TryGetKeyValue", 1, gzipSync(Buffer.of(10, 1, 97))),
    send("TryGetKeyValue", 1, Buffer.of(1, 2, 3)),
    send("TryGetKeyValue", 0, Buffer.of(10, 9)),
    send("TryGetKeyValue", 0, Buffer.of(), 4),
    send("TryGetKeyValue", 1, gzipSync(Buffer.alloc(61 * 2 ** 20))),
    send("Nothing", 0, Buffer.of()),
  ]);
  expect(codes).toEqual(["5", "3", "3", "3", "8", "12"]);
});
