// The package's `muster/web`.
import type { Interceptor } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";
import { type Services, servicesOver } from "./services.js";

export * from "./vocabulary.js";

export interface WebClientOptions {
  /** The server's URL. It must name this page's origin in `--allow-origin`, unless it is the same. */
  readonly address: string;
  readonly token?: string;
}

/** A client over gRPC-web, for a browser or anything else that has `fetch`. */
export function createMusterClient({ address, token }: WebClientOptions): Services {
  const signIn: Interceptor = (next) => (request) => {
    if (token) request.header.set("authorization", `Bearer ${token}`);
    return next(request);
  };
  return servicesOver(createGrpcWebTransport({ baseUrl: address, interceptors: [signIn] }));
}
