import { hash, randomBytes } from "node:crypto";
import { create, toBinary } from "@bufbuild/protobuf";
import { CHUNK_BYTES } from "../../domain/jobs/payloads.js";
import { PayloadService } from "../../gen/muster/v1/payload_service_pb.js";
import {
  EnvironmentSchema,
  PayloadKind,
  type PayloadRef,
  PayloadRefSchema,
} from "../../gen/muster/v1/spec_pb.js";
import type { Connection } from "./connection.js";
import { retrying } from "./retry.js";

const SALT_BYTES = 16;

/** Put `ref` in each job's `spec.payloads`, and call `sendPayload` before submitting them. */
export interface NewPayload {
  readonly ref: PayloadRef;
  readonly bytes: Uint8Array;
}

export function newPayload(kind: PayloadKind, bytes: Uint8Array): NewPayload {
  return {
    ref: create(PayloadRefSchema, {
      kind,
      id: hash("sha256", Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)),
    }),
    bytes,
  };
}

export function environmentPayload(env: Readonly<Record<string, string>>): NewPayload {
  const variables = Object.entries(env).map(([name, value]) => ({ name, value }));
  const environment = create(EnvironmentSchema, { variables, salt: randomBytes(SALT_BYTES) });
  return newPayload(PayloadKind.ENVIRONMENT, toBinary(EnvironmentSchema, environment));
}

/** Stores the payload, through outages. A large one is not sent if the server has it. */
export async function sendPayload(
  connection: Connection,
  { ref: { id }, bytes }: NewPayload,
  onProgress?: (sentBytes: number) => void,
): Promise<void> {
  const client = connection.client(PayloadService);
  async function* messages(): AsyncGenerator<{ id: string; data: Uint8Array }> {
    for (let start = 0; start === 0 || start < bytes.length; start += CHUNK_BYTES) {
      yield { id, data: bytes.subarray(start, start + CHUNK_BYTES) };
      onProgress?.(Math.min(start + CHUNK_BYTES, bytes.length));
    }
  }
  await retrying(connection, async () => {
    if (bytes.length > CHUNK_BYTES && (await client.findPayload({ id })).stored) return;
    await client.putPayload(messages());
  });
}
