import type { IncomingMessage, ServerResponse } from "node:http";
import type { Http2ServerRequest, Http2ServerResponse } from "node:http2";
import type { Call } from "./guards/call.js";
import type { GuardChain } from "./guards/chain.js";
import { reset } from "./http2/node-stream.js";

/** A request and its response, over either version of HTTP. */
export interface Exchange {
  readonly call: Call;
  readonly request: IncomingMessage | Http2ServerRequest;
  readonly response: ServerResponse | Http2ServerResponse;
}

/** The request's body. Giving up on it leaves the connection whole, so that a refusal can be sent. */
export async function* bodyOf({ request }: Exchange): AsyncGenerator<Uint8Array> {
  try {
    yield* request.iterator({ destroyOnReturn: false });
  } finally {
    request.resume();
  }
}

export function headerOf({ call }: Pick<Exchange, "call">, name: string): string | undefined {
  return call.head.headers[name]?.toString();
}

export function webHeaders({ head }: Call): Headers {
  const headers = new Headers();
  for (const [name, value] of Object.entries(head.headers)) {
    if (!name.startsWith(":") && value !== undefined) headers.set(name, value.toString());
  }
  return headers;
}

/** Counts these bytes of the reply as unread, until the next are written or the call is over. */
export function awaitReader({ call, response }: Exchange, guards: GuardChain, bytes: number): void {
  guards.backlog.add(call, bytes, () => ("stream" in response ? reset(response.stream) : response.destroy()));
}

/** A reply whose writer asks for the next chunk once the client has taken the last. */
export async function* countedReply<Chunk extends string | Uint8Array>(
  exchange: Exchange,
  guards: GuardChain,
  chunks: AsyncIterable<Chunk>,
): AsyncGenerator<Chunk> {
  try {
    for await (const chunk of chunks) {
      awaitReader(exchange, guards, chunk.length);
      yield chunk;
      guards.backlog.remove(exchange.call);
    }
  } finally {
    guards.backlog.remove(exchange.call);
  }
}
