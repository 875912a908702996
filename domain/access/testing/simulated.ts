import { create } from "@bufbuild/protobuf";
import { Role } from "../../../gen/muster/v1/access_pb.js";
import {
  CreateTokenRequestSchema,
  RevokeTokensRequestSchema,
  UpdateTokenRequestSchema,
} from "../../../gen/muster/v1/token_service_pb.js";
import type { SimulatedArea } from "../../workflows/testing/area.js";
import { hashSecret } from "../secret.js";
import { createToken, revokeTokens, updateToken } from "../tokens.js";

const USERS = ["ada", "bo", "gpu-01", "admin"];

export const simulatedAccess: SimulatedArea = {
  name: "access",

  command({ access }, context, random) {
    const [user, id] = [random.pick(USERS), random.pick(access.tokens.keys()) ?? "none"];
    const lifetime = { seconds: BigInt(random.int(3) * 60) };
    if (random.chance(0.5)) {
      const role = random.pick([Role.USER, Role.ADMIN, Role.AGENT]);
      const cluster = (role === Role.AGENT) === random.chance(0.9) ? "local" : "";
      const request = create(CreateTokenRequestSchema, { user, role, cluster, lifetime });
      return createToken(access, context, request, hashSecret(context.newId()));
    }
    if (random.chance(0.5)) {
      const groups = { names: random.chance(0.5) ? ["ops", "ops"] : [] };
      return updateToken(access, context, create(UpdateTokenRequestSchema, { id, groups, lifetime }));
    }
    const which = random.chance(0.5) ? { case: "id", value: id } : { case: "user", value: user };
    return revokeTokens(access, context, create(RevokeTokensRequestSchema, { which }));
  },

  check({ access }) {
    for (const [id, token] of access.tokens) {
      if (id !== token.id || token.revokeTime) throw new Error(`token ${id} should not be in the state`);
      if (token.user === "admin") throw new Error(`token ${id} has a reserved name`);
      if ((token.role === Role.AGENT) !== (token.cluster !== ""))
        throw new Error(`token ${id} is wrongly bound to a cluster, or not bound`);
    }
  },
};
