import type { DescField, DescMessage, MessageShape } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { decode } from "./decode.js";

const STEP_BYTES = 16 * 1024;

/** Whether its messages can be decoded apart from their parent. Well-known types may be held in another form. */
function isSeparable({ fieldKind, message, oneof }: DescField): boolean {
  const isPlain = message && !message.typeName.startsWith("google.protobuf.");
  return !!isPlain && !oneof && fieldKind !== "map";
}

function joined(pieces: readonly Uint8Array[]): Uint8Array {
  const all = new Uint8Array(pieces.reduce((sum, { length }) => sum + length, 0));
  let offset = 0;
  for (const piece of pieces) {
    all.set(piece, offset);
    offset += piece.length;
  }
  return all;
}

/** The same message as `decode`, for one with so many parts that other work must go on meanwhile. */
export function* decodeInSteps<Schema extends DescMessage>(
  schema: Schema,
  bytes: Uint8Array,
): Generator<void, MessageShape<Schema>> {
  if (bytes.length <= STEP_BYTES) return decode(schema, bytes);
  const separable = new Map(schema.fields.filter(isSeparable).map((field) => [field.number, field]));
  const parts = new Map<DescField, unknown[]>();
  /** The stretches of bytes that are not those of a part. */
  const rest: Uint8Array[] = [];
  let [restStart, restBytes, partBytes] = [0, 0, 0];
  for (const reader = new BinaryReader(bytes); reader.pos < bytes.length; ) {
    const start = reader.pos;
    const [number, wireType] = reader.tag();
    const field = wireType === WireType.LengthDelimited ? separable.get(number) : undefined;
    if (!field?.message) {
      reader.skip(wireType, number);
      restBytes += reader.pos - start;
      // Copying a large string or bytes would cost more than the steps save.
      if (restBytes > 64 * STEP_BYTES && restBytes > bytes.length / 2) return decode(schema, bytes);
      continue;
    }
    const [content, list] = [reader.bytes(), parts.get(field) ?? []];
    // A message that comes twice is merged.
    if (list.length > 0 && field.fieldKind !== "list") return decode(schema, bytes);
    list.push(
      content.length > STEP_BYTES
        ? yield* decodeInSteps(field.message, content)
        : decode(field.message, content),
    );
    parts.set(field, list);
    if (restStart < start) rest.push(bytes.subarray(restStart, start));
    restStart = reader.pos;
    partBytes += reader.pos - start;
    if (partBytes < STEP_BYTES) continue;
    partBytes = 0;
    yield;
  }
  const message = decode(schema, joined([...rest, bytes.subarray(restStart)]));
  for (const [{ localName, fieldKind }, list] of parts)
    Reflect.set(message, localName, fieldKind === "list" ? list : list[0]);
  return message;
}
