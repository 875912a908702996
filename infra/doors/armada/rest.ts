import { STATUS_CODES } from "node:http";
import { StreamingQueueMessageSchema } from "../../../gen/armada/queue_pb.js";
import { CancellationResultSchema } from "../../../gen/armada/submit_pb.js";
import { fromGoJson } from "../../formats/kubernetes/json-read.js";
import { toGoJson } from "../../formats/kubernetes/json-write.js";
import { parseJsonTree } from "../../formats/kubernetes/tree.js";
import type { RestCodec } from "../../rpc/door.js";

export const readJson: RestCodec["decode"] = (schema, body) => fromGoJson(schema, parseJsonTree(body));

/** Armada's REST gateway speaks Go's JSON, with two habits of its own. */
export const armadaJson: RestCodec = {
  decode: readJson,
  reader: new URL(import.meta.url),
  encode(schema, message) {
    const json = toGoJson(schema, message);
    if (schema === StreamingQueueMessageSchema) return JSON.stringify({ Event: json });
    return JSON.stringify(schema === CancellationResultSchema ? { cancelledIds: null, ...json } : json);
  },
  encodeError: ({ code, rawMessage: message }) => JSON.stringify({ error: message, code, message }),
  encodeStreamError: ({ code, rawMessage: message }, status) =>
    JSON.stringify({
      error: { grpc_code: code, http_code: status, message, http_status: STATUS_CODES[status] },
    }),
};
