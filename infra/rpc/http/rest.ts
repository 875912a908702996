import { create, type DescMessage, getOption, hasOption, type Message } from "@bufbuild/protobuf";
import { reflect } from "@bufbuild/protobuf/reflect";
import { ConnectError } from "@connectrpc/connect";
import { codeToHttpStatus } from "@connectrpc/connect/protocol-connect";
import { Refusal } from "../../../domain/refusal.js";
import { http } from "../../../gen/google/api/annotations_pb.js";
import type { HttpRequest, HttpResponse, RestCodec, Rpc } from "../door.js";
import type { Call } from "../guards/call.js";
import type { GuardChain } from "../guards/chain.js";
import { guardStream } from "../guards/stream.js";
import { LazyContext } from "../lanes/context.js";
import { isLargeJson, readLargeJson } from "../large-json.js";
import { setParameter } from "./parameters.js";
import { errorResponse, JSON_TYPE, type Route } from "./route.js";
import { compileTemplate } from "./template.js";

type Reply = Record<string, unknown>;

export interface RestBinding {
  readonly method: string;
  readonly path: string;
  /** The field that the body holds: `*` for the whole request, empty for no body. */
  readonly body: string;
}

export function restBindings({ method }: Rpc): RestBinding[] {
  if (!hasOption(method, http)) return [];
  const rule = getOption(method, http);
  return [rule, ...rule.additionalBindings].flatMap(({ pattern, body }) =>
    typeof pattern.value === "string"
      ? [{ method: `${pattern.case}`.toUpperCase(), path: pattern.value, body }]
      : [],
  );
}

export function restRoutes(rpc: Rpc, codec: RestCodec, maxBytes: number, guards: GuardChain): Route[] {
  if (rpc.kind !== "unary" && rpc.kind !== "server_streaming") return [];
  const { method } = rpc;
  const answer = async (binding: RestBinding, request: HttpRequest, call: Call): Promise<HttpResponse> => {
    const input = await readRequest(method.input, binding, request, codec);
    const context = new LazyContext(call, method, "rest");
    const encode = (reply: Reply): string =>
      codec.encode(method.output, create(method.output, reply), request.url.searchParams);
    if (rpc.kind === "unary") return { headers: JSON_TYPE, body: encode(await rpc.impl(input, context)) };
    async function* results(replies: AsyncIterable<Reply>): AsyncGenerator<string> {
      for await (const reply of replies) yield `{"result":${encode(reply)}}\n`;
    }
    return streamResponse(
      guardStream(() => results(rpc.impl(input, context)), guards, call, call),
      codec,
    );
  };
  return restBindings(rpc).map((binding) => ({
    name: `${method.parent.typeName}/${method.name}`,
    method: binding.method,
    template: compileTemplate(binding.path),
    access: rpc.access,
    isQuery: rpc.isQuery,
    maxBytes,
    handle: (request, call) => answer(binding, request, call),
    encodeError: (error, status) => codec.encodeError(error, status),
  }));
}

async function readRequest(
  schema: DescMessage,
  binding: RestBinding,
  request: HttpRequest,
  codec: RestCodec,
): Promise<Message> {
  const text = binding.body ? (await request.text()).trim() : "";
  const message = text ? await decodeBody(schema, binding.body, text, codec) : create(schema);
  const query = request.url.searchParams;
  for (const name of new Set(query.keys())) {
    if (!codec.systemParameters?.includes(name)) setParameter(schema, message, name, query.getAll(name));
  }
  for (const [name, value] of Object.entries(request.params)) setParameter(schema, message, name, [value]);
  return message;
}

async function decodeBody(
  schema: DescMessage,
  fieldName: string,
  text: string,
  codec: RestCodec,
): Promise<Message> {
  const field = schema.fields.find(({ name }) => name === fieldName);
  let body: Message;
  try {
    const own = field?.message ?? schema;
    body =
      codec.reader && isLargeJson(own, text.length)
        ? await readLargeJson(own, text, codec.reader)
        : codec.decode(own, text);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw new Refusal("invalid", ConnectError.from(error).rawMessage);
  }
  if (!field?.message) return body;
  const whole = reflect(schema);
  whole.set(field, reflect(field.message, body));
  return whole.message;
}

/** The status waits for the first line, so that a stream that is refused has the refusal's. */
async function streamResponse(lines: AsyncGenerator<string>, codec: RestCodec): Promise<HttpResponse> {
  const encodeError = (error: ConnectError, status: number): string =>
    codec.encodeStreamError?.(error, status) ?? codec.encodeError(error, status);
  async function* rest(first: IteratorResult<string>): AsyncGenerator<string> {
    try {
      if (!first.done) yield first.value;
      yield* lines;
    } catch (thrown) {
      const error = ConnectError.from(thrown);
      yield encodeError(error, codeToHttpStatus(error.code));
    } finally {
      await lines.return(undefined);
    }
  }
  return lines.next().then(
    (first) => ({ headers: JSON_TYPE, body: rest(first) }),
    (error) => errorResponse(ConnectError.from(error), encodeError),
  );
}
