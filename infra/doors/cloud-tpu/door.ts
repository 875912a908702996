import { createRegistry, fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { EmptySchema } from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { QueuedResourceSchema } from "../../../gen/google/cloud/tpu/v2alpha1/queued_resource_pb.js";
import { OperationMetadataSchema } from "../../../gen/google/cloud/tpu/v2alpha1/tpu_pb.js";
import type { Core } from "../../engine/core.js";
import type { Door, HttpRoute, RestCodec } from "../../rpc/door.js";
import { errorResponse } from "../../rpc/http/route.js";
import { operationsService } from "./operations.js";
import { tpuService } from "./tpu.js";

/** What an operation can hold. */
const registry = createRegistry(QueuedResourceSchema, OperationMetadataSchema, EmptySchema);

function statusName(code: Code): string {
  return code === Code.Canceled ? "CANCELLED" : Code[code].replace(/\B[A-Z]/g, "_$&").toUpperCase();
}

const googleJson: RestCodec = {
  decode: (schema, body) => fromJsonString(schema, body, { registry }),
  encode(schema, message, query) {
    const enumAsInteger = (query.get("$alt") ?? query.get("alt") ?? "").includes("enum-encoding=int");
    return toJsonString(schema, message, { registry, enumAsInteger });
  },
  encodeError: ({ code, rawMessage: message }, httpStatus) =>
    JSON.stringify({ error: { code: httpStatus, message, status: statusName(code) } }),
  systemParameters: ["$alt", "alt", "$prettyPrint", "prettyPrint"],
};

const ONLY_V2ALPHA1 = "only v2alpha1 of the Cloud TPU API is served: use /v2alpha1/ in place of /v2/";

const v2Routes = (["GET", "POST", "PATCH", "DELETE"] as const).map(
  (method): HttpRoute => ({
    method,
    path: "/v2/projects/{path=**}",
    access: "user",
    handle: () => errorResponse(new ConnectError(ONLY_V2ALPHA1, Code.Unimplemented), googleJson.encodeError),
  }),
);

export function cloudTpuDoor(core: Core): Door {
  return { services: [tpuService(core), operationsService(core)], routes: v2Routes, rest: googleJson };
}
