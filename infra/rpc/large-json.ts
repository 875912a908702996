import { type DescMessage, fromJsonString, type Message } from "@bufbuild/protobuf";
import { Refusal } from "../../domain/refusal.js";
import { encode } from "../../domain/wire/encode.js";
import { decodeInSteps } from "../../domain/wire/steps.js";
import { offload } from "../support/offload.js";
import { pacedSteps } from "../support/pacing.js";

/** Parsing more would hold up other calls for over some tens of milliseconds. */
const LARGE_JSON_BYTES = 128 * 1024;

/** For `readLargeJson`'s thread. */
export async function jsonToBinary(
  file: string,
  typeName: string,
  text: string,
  reader?: string,
): Promise<Uint8Array> {
  const schemas: DescMessage[] = Object.values(await import(`../../gen/${file}_pb.js`));
  const schema = schemas.find((each) => each.typeName === typeName) as DescMessage;
  const read: typeof fromJsonString = reader ? (await import(reader)).readJson : fromJsonString;
  try {
    return encode(schema, read(schema, text));
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal("invalid", (error as Error).message);
  }
}

/** Whether `readLargeJson` is for this text. The well-known types have no module in `gen/`. */
export function isLargeJson({ typeName }: DescMessage, length: number): boolean {
  return length > LARGE_JSON_BYTES && !typeName.startsWith("google.protobuf.");
}

/** In another thread, by the `readJson` that the module `reader` exports, or else as protobuf's own JSON. */
export async function readLargeJson(schema: DescMessage, text: string, reader?: URL): Promise<Message> {
  const args = [schema.file.name, schema.typeName, text, reader?.href] as const;
  const bytes = await offload<typeof jsonToBinary>(new URL(import.meta.url), "jsonToBinary", [...args]);
  return pacedSteps(decodeInSteps(schema, bytes));
}
