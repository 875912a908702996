import { randomBytes } from "node:crypto";
import type { HandlerContext } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { requireAdmin } from "../../../domain/access/permissions.js";
import { hashSecret, SECRET_RANDOM_BYTES, secretOf } from "../../../domain/access/secret.js";
import type { Access } from "../../../domain/access/state.js";
import {
  createToken,
  lapseOf,
  maySeeTokensOf,
  noSuchToken,
  ROLES,
  revokeTokens,
  updateToken,
} from "../../../domain/access/tokens.js";
import type { Context, Decision } from "../../../domain/decision.js";
import type { Token } from "../../../gen/muster/v1/access_pb.js";
import { TokenService } from "../../../gen/muster/v1/token_service_pb.js";
import { findToken, listTokens } from "../../../projections/queries/tokens.js";
import type { Core } from "../../engine/core.js";
import { callerOf, type Service, service } from "../../rpc/door.js";

export function tokenService(core: Core, tlsPin = ""): Service {
  /** Callers are identified from the read models, so a change is answered once they have it. */
  async function change<Result>(
    context: HandlerContext,
    decide: (access: Access, context: Context) => Decision<Result>,
  ): Promise<Result> {
    const result = await core.engine.execute(callerOf(context), ({ access }, own) => decide(access, own));
    await core.projected.reach(core.engine.position);
    return result;
  }

  async function visibleToken(caller: Caller, id: string): Promise<Token> {
    const token = await core.query((views) => findToken(views, id)?.token);
    if (!token) throw noSuchToken(id);
    if (!maySeeTokensOf(caller, token.user)) requireAdmin(caller, "see or revoke another's token");
    return token;
  }

  return service(
    TokenService,
    {
      createToken: "admin",
      getToken: "user",
      listTokens: "user",
      updateToken: "admin",
      revokeTokens: "user",
      getCaller: "user-or-agent",
    },
    {
      async createToken(request, context) {
        const secret = secretOf(randomBytes(SECRET_RANDOM_BYTES));
        const hash = hashSecret(secret);
        const token = await change(context, (...given) => createToken(...given, request, hash));
        return { secret, token, serverAddress: core.engine.address, tlsPin };
      },
      getToken: ({ id }, context) => visibleToken(callerOf(context), id),
      async listTokens(request, context) {
        const caller = callerOf(context);
        const user = request.user || (caller.role === "admin" ? "" : caller.user);
        if (!maySeeTokensOf(caller, user)) requireAdmin(caller, "see another's tokens");
        const tokens = await core.query((views) => listTokens(views, user));
        return {
          tokens: tokens.filter((token) => request.includeLapsed || !lapseOf(token, core.engine.clock.now())),
        };
      },
      updateToken: (request, context) => change(context, (...given) => updateToken(...given, request)),
      async revokeTokens(request, context) {
        if (request.which.case === "id") await visibleToken(callerOf(context), request.which.value);
        return { tokens: await change(context, (...given) => revokeTokens(...given, request)) };
      },
      getCaller(_, context) {
        const caller = callerOf(context);
        const { user, role, tokenId } = caller;
        return tokenId ? visibleToken(caller, tokenId) : { user, role: ROLES[role] };
      },
    },
    { queries: ["getToken", "listTokens", "getCaller"] },
  );
}
