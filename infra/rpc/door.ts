import type { DescMessage, DescService, Message } from "@bufbuild/protobuf";
import {
  type ConnectError,
  createContextKey,
  createServiceImplSpec,
  type HandlerContext,
  type MethodImplSpec,
  type ServiceImpl,
} from "@connectrpc/connect";
import type { Caller } from "../../domain/access/caller.js";
import { Refusal } from "../../domain/refusal.js";

/**
 * Who may make a call. An admin may make any. What a caller may do in a queue is for the domain to say.
 * With `own-credentials` the handler checks what the request itself carries.
 * With `user-or-stranger` a token is checked if one comes, and the handler says what a stranger gets.
 */
export type Access =
  | "public"
  | "own-credentials"
  | "user"
  | "user-or-stranger"
  | "agent"
  | "user-or-agent"
  | "admin";

/** One API as a listener serves it. A handler refuses by throwing a `Refusal` or a `ConnectError`. */
export interface Door {
  readonly services?: readonly Service[];
  readonly routes?: readonly HttpRoute[];
  /** Also serves each RPC at the routes of its `google.api.http` option, in this JSON. */
  readonly rest?: RestCodec;
  /** For a door whose requests are larger than the port's limit, or take no token and are not tiny. */
  readonly maxMessageBytes?: number;
}

export interface Service {
  readonly descriptor: DescService;
  readonly rpcs: readonly Rpc[];
}

export type Rpc = MethodImplSpec & {
  readonly access: Access;
  /** Any server answers it. Other calls are passed to the writer. */
  readonly isQuery?: boolean;
};

export type AccessRules<S extends DescService> = { readonly [M in keyof S["method"]]: Access };

/**
 * A streaming handler must race every wait against `context.signal`, which fires when the client
 * leaves, its token is revoked or the server stops. Response headers wait for its first message.
 *
 * `queries` are the RPCs that need only `cell.query`, `engine.read` or a tail, and so not the writer.
 */
export function service<S extends DescService>(
  descriptor: S,
  access: AccessRules<S>,
  handlers: ServiceImpl<S>,
  { queries = [] }: { readonly queries?: readonly (keyof S["method"])[] } = {},
): Service {
  const { methods } = createServiceImplSpec(descriptor, handlers);
  const rpcs = Object.entries(methods).map(([name, spec]) => ({
    ...spec,
    access: access[name as keyof S["method"]],
    isQuery: queries.includes(name),
  }));
  return { descriptor, rpcs };
}

export const CALLER = createContextKey<Caller | undefined>(undefined, { description: "caller" });

export const REQUEST_ID = createContextKey("", { description: "request id" });

/** Who is calling. There is nobody behind a `public` or `own-credentials` call. */
export function callerOf(context: Pick<HandlerContext, "values">): Caller {
  const caller = context.values.get(CALLER);
  if (!caller) throw new Refusal("unauthenticated", "this call needs a token");
  return caller;
}

export interface HttpRoute {
  /** `GET` also answers `HEAD`. */
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** A `google.api.http` template, such as `/healthz`, `/v1/queue/{name}` or `/console/{file=**}`. */
  readonly path: string;
  readonly access: Access;
  handle(request: HttpRequest): HttpResponse | Promise<HttpResponse>;
}

/** `callerOf` takes it. */
export interface HttpRequest extends Pick<HandlerContext, "values" | "signal" | "requestHeader"> {
  readonly url: URL;
  /** The template's variables, decoded. */
  readonly params: Readonly<Record<string, string>>;
  text(): Promise<string>;
}

export interface HttpResponse {
  /** 200 by default. */
  readonly status?: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string | Uint8Array | AsyncIterable<string>;
}

/**
 * A door's JSON. Path and query parameters are set on the request after its body is decoded.
 * A stream is sent as lines of `{"result":…}`.
 */
export interface RestCodec {
  /** Whatever it throws is reported as INVALID_ARGUMENT. `schema` is that of the rule's `body`. */
  decode(schema: DescMessage, body: string): Message;
  /** A module that exports `decode` as `readJson`, so that a large body can be read in another thread. */
  readonly reader?: URL;
  encode(schema: DescMessage, message: Message, query: URLSearchParams): string;
  encodeError(error: ConnectError, httpStatus: number): string;
  /** The whole last line of a stream that fails, if that differs from `encodeError`. */
  encodeStreamError?(error: ConnectError, httpStatus: number): string;
  /** Query parameters that name no field and are no mistake, such as `$alt`. */
  readonly systemParameters?: readonly string[];
}
