import type { JsonObject } from "@bufbuild/protobuf";
import type { HandlerContext, ServiceImpl } from "@connectrpc/connect";
import { hashSecret } from "../../../domain/access/secret.js";
import { type Draft, record } from "../../../domain/decision.js";
import {
  authenticate,
  deleteSubsystem,
  MAX_STATE_CHARACTERS,
  registerSubsystem,
  updateState,
} from "../../../domain/federation/clusters.js";
import type { Cluster } from "../../../domain/federation/state.js";
import { invalid, Refusal } from "../../../domain/refusal.js";
import { registerCluster } from "../../../domain/workflows/federation/registry.js";
import {
  DeleteResponse_ResultType as Deleted,
  DeleteResponseSchema,
  type RainbowScheduler,
  RegisterResponse_ResultType as Registered,
  RegisterResponseSchema,
  UpdateStateResponse_ResultType as Updated,
  UpdateStateResponseSchema,
} from "../../../gen/rainbow/rainbow_pb.js";
import type { Core } from "../../engine/core.js";
import { isJsonMap, parseStrictJson } from "../../formats/strict-json.js";
import { graphIn, removeCluster, subsystemIn } from "../../operations/clusters.js";
import { newCredentials } from "../muster/clusters.js";
import { callerIn, checkSent, orRefusal } from "./wire.js";

type Handlers = Pick<
  ServiceImpl<typeof RainbowScheduler>,
  "register" | "registerSubsystem" | "updateState" | "delete" | "deleteSubsystem"
>;

const MAX_STATE_LEVELS = 8;

function checkState(value: unknown, level: number): void {
  if (typeof value === "number" && !Number.isFinite(value)) throw invalid("payload", "a number is too large");
  if (typeof value !== "object" || value === null) return;
  if (level > MAX_STATE_LEVELS) throw invalid("payload", `nested more than ${MAX_STATE_LEVELS} levels deep`);
  if (Object.hasOwn(value, "__proto__")) throw invalid("payload", '"__proto__" cannot be a key');
  for (const each of Object.values(value)) checkState(each, level + 1);
}

function readState(payload: string): JsonObject {
  if (payload.length > 4 * MAX_STATE_CHARACTERS)
    throw invalid("payload", `a state has at most ${MAX_STATE_CHARACTERS} characters`);
  const outer = parseStrictJson(payload, "payload");
  // Given a file, the Python client sends its text as a JSON string.
  const state = typeof outer === "string" ? parseStrictJson(outer, "payload") : outer;
  if (!isJsonMap(state)) throw invalid("payload", "expected a JSON object");
  checkState(state, 1);
  return state;
}

function deleting(work: () => Promise<unknown>): Promise<{ status: Deleted }> {
  const statusOf = (denied: boolean, { code }: Refusal): Deleted =>
    denied ? Deleted.DELETE_DENIED : code === "not-found" ? Deleted.DELETE_NO_EXISTS : Deleted.DELETE_ERROR;
  return orRefusal(
    DeleteResponseSchema,
    (denied, refusal) => ({ status: statusOf(denied, refusal) }),
    () => work().then(() => ({ status: Deleted.DELETE_SUCCESS })),
  );
}

function registering<Result>(requestId: string, answer: () => Promise<Result>): Promise<Result> {
  return orRefusal(
    RegisterResponseSchema,
    (denied) => ({ requestId, status: denied ? Registered.REGISTER_DENIED : Registered.REGISTER_ERROR }),
    answer,
  );
}

export function registrationHandlers(core: Core, sharedSecret: string): Handlers {
  const { engine } = core;
  const asCluster = (
    context: HandlerContext,
    name: string,
    secret: string,
    decide: (cluster: Cluster) => readonly Draft[],
  ) =>
    engine.execute(callerIn(context, name), ({ federation }) =>
      record(decide(authenticate(federation, name, "secret", secret))),
    );

  return {
    register({ name, secret, nodes, subsystem, sent }, context) {
      const caller = callerIn(context, name);
      const { requestId } = caller;
      return registering(requestId, async () => {
        if (hashSecret(secret) !== hashSecret(sharedSecret)) {
          throw new Refusal("denied", "request denied: this is not the server's shared secret");
        }
        const credentials = newCredentials();
        const registration = {
          name,
          subsystem,
          sent: checkSent(sent),
          graph: await graphIn(nodes, "nodes"),
        };
        try {
          await engine.execute(caller, (state) =>
            registerCluster(state, { ...registration, ...credentials }),
          );
          return { requestId, status: Registered.REGISTER_SUCCESS, ...credentials };
        } catch (error) {
          if (!(error instanceof Refusal && error.code === "already-exists")) throw error;
          return { requestId, status: Registered.REGISTER_EXISTS };
        }
      });
    },

    registerSubsystem({ name, secret, nodes, subsystem, sent }, context) {
      const { requestId } = callerIn(context, name);
      return registering(requestId, async () => {
        // A large graph is read only for a caller who may send one.
        await asCluster(context, name, secret, () => []);
        const graph = await subsystemIn(nodes, "nodes");
        await asCluster(context, name, secret, (cluster) =>
          registerSubsystem(cluster, subsystem, graph, checkSent(sent)),
        );
        return { requestId, status: Registered.REGISTER_SUCCESS };
      });
    },

    updateState: ({ cluster, secret, payload }, context) =>
      orRefusal(
        UpdateStateResponseSchema,
        () => ({ status: Updated.UPDATE_STATE_ERROR }),
        async () => {
          await asCluster(context, cluster, secret, (own) => updateState(own, readState(payload)));
          return { status: Updated.UPDATE_STATE_SUCCESS };
        },
      ),

    delete: ({ name, secret }, context) =>
      deleting(() =>
        removeCluster(core, callerIn(context, name), (federation) =>
          authenticate(federation, name, "secret", secret),
        ),
      ),

    deleteSubsystem: ({ name, secret, subsytem }, context) =>
      deleting(() => asCluster(context, name, secret, (cluster) => deleteSubsystem(cluster, subsytem))),
  };
}
