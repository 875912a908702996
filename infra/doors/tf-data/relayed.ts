import { randomUUID } from "node:crypto";
import type { Message } from "@bufbuild/protobuf";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { ConnectError, type HandlerContext } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { quoted, Refusal } from "../../../domain/refusal.js";
import type { Cell } from "../../effects/cell.js";
import type { Engine } from "../../engine/engine.js";
import { MAX_RELAYED_BYTES, type Reply, type Target, type Upstream } from "../../relay/call.js";
import { serviceTarget } from "../../relay/service-target.js";
import type { Rpc, Service } from "../../rpc/door.js";
import { unlessAborted } from "../../support/async.js";
import { TF_DATA_SERVICES } from "./services.js";

const GROUP = "tf-data";

/** A trainer stores large graphs for ever, and has the server dial workers and list snapshots' directories. */
function admit({ user, role, groups }: Caller): void {
  if (role === "admin" || groups.includes(GROUP)) return;
  throw new Refusal(
    "denied",
    `a tf.data relay needs an admin or a member of group ${GROUP}, and ${quoted(user)} is neither`,
  );
}

export function tfDataTargets(cell: Cell): [string, Target][] {
  return Object.entries(TF_DATA_SERVICES).map(([name, make]) => [
    name,
    serviceTarget([make(cell, { relayed: true })], admit),
  ]);
}

/** While this server is not the writer, its own port is a relay to the one that is. */
export function orRelayed(service: Service, target: string, engine: Engine, upstream: Upstream): Service {
  const peer = randomUUID();
  let calls = 0;
  const rpcs = service.rpcs.map((rpc): Rpc => {
    if (rpc.kind !== "unary") return rpc;
    const method = `/${service.descriptor.typeName}/${rpc.method.name}`;
    async function relay(message: Message, { signal }: HandlerContext): Promise<Message> {
      const request = toBinary(rpc.method.input, message);
      if (request.length > MAX_RELAYED_BYTES) {
        throw new Refusal(
          "exhausted",
          `this server is not the writer, and passes on at most ${MAX_RELAYED_BYTES} bytes`,
        );
      }
      const id = `${peer}.${(++calls).toString(36)}`;
      let withdraw: (() => void) | undefined;
      const answered = new Promise<Reply>((settle) => {
        withdraw = upstream.send({ id, peer, target, method, request }, settle);
      });
      try {
        const reply = await unlessAborted(answered, signal);
        if (reply.code !== 0) throw new ConnectError(reply.message, reply.code);
        return fromBinary(rpc.method.output, reply.response);
      } finally {
        withdraw?.();
      }
    }
    return {
      ...rpc,
      impl: (message: Message, context: HandlerContext) =>
        (engine.isWriter ? rpc.impl : relay)(message, context),
    };
  });
  return { ...service, rpcs };
}
