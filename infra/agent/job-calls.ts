import { createServer } from "node:http2";
import type { Socket } from "node:net";
import type { DescMethod, DescMethodStreaming, DescMethodUnary, Message } from "@bufbuild/protobuf";
import { ConnectError, type HandlerContext, type Transport } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import type { PodRef } from "../../gen/muster/v1/agent_service_pb.js";
import { RUN_HEADER } from "../client/connection.js";
import { SERVICES } from "../client/services.js";
import { DEFAULT_LIMITS } from "../rpc/guards/limits.js";

type Handler = ReturnType<typeof connectNodeAdapter>;

const handlers = new WeakMap<Transport, Handler>();

/** Its metadata belongs to the other connection. */
function rethrow(thrown: unknown): never {
  const { rawMessage, code, details } = ConnectError.from(thrown);
  throw Object.assign(new ConnectError(rawMessage, code), { details });
}

async function* only(message: Message): AsyncGenerator<Message> {
  yield message;
}

function passOn(transport: Transport, method: DescMethod): unknown {
  const headers = ({ requestHeader }: HandlerContext) => ({
    [RUN_HEADER]: requestHeader.get(RUN_HEADER) ?? "-",
  });
  async function* stream(
    input: Message | AsyncIterable<Message>,
    context: HandlerContext,
  ): AsyncGenerator<Message> {
    const messages = Symbol.asyncIterator in input ? input : only(input);
    try {
      const call = transport.stream(
        method as DescMethodStreaming,
        context.signal,
        undefined,
        headers(context),
        messages,
      );
      yield* (await call).message;
    } catch (error) {
      rethrow(error);
    }
  }
  if (method.methodKind === "unary") {
    return (input: Message, context: HandlerContext) =>
      transport
        .unary(method as DescMethodUnary, context.signal, undefined, headers(context), input)
        .then(({ message }) => message, rethrow);
  }
  if (method.methodKind !== "client_streaming") return stream;
  return async (input: AsyncIterable<Message>, context: HandlerContext) => {
    let reply: Message | undefined;
    for await (reply of stream(input, context));
    return reply;
  };
}

/** Passes a pod's calls to the server under the name of its run. The server says what the run may do. */
export function serveJob(socket: Socket, transport: Transport, { jobId, runId }: PodRef): void {
  const handle =
    handlers.get(transport) ??
    connectNodeAdapter({
      readMaxBytes: DEFAULT_LIMITS.messageBytes,
      acceptCompression: [],
      routes(router) {
        for (const method of Object.values(SERVICES).flatMap(({ methods }): DescMethod[] => methods))
          router.rpc(method as DescMethodUnary, passOn(transport, method) as never);
      },
    });
  handlers.set(transport, handle);
  createServer((request, response) => {
    request.headers[RUN_HEADER] = `${jobId}/${runId}`;
    handle(request, response);
  }).emit("connection", socket);
}
