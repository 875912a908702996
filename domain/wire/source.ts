// protobuf-es walks descriptors with shared closures, which V8 cannot specialise. The files here write a
// function for each message type instead. They take only the plain cases, and leave the rest to the library.
import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { Edition } from "@bufbuild/protobuf/wkt";

/** Thrown by written code at anything that it does not take. */
export const UNUSUAL = Symbol("unusual");
export const GIVE_UP = "throw UNUSUAL;";

export type Step = "build" | "encode" | "decode";

/** How often written code has left a message to the library. Any `fault` is a bug here, which cost only speed. */
export const fallbacks = new Map<
  string,
  { step: Step; message: string; cause: "unusual" | "fault"; count: number }
>();

/** Gives the library's result after written code has thrown. What the library refuses too is not counted. */
export function fallBack<Result>(
  step: Step,
  { typeName }: DescMessage,
  thrown: unknown,
  library: () => Result,
): Result {
  const result = library();
  const cause = thrown === UNUSUAL ? "unusual" : "fault";
  const key = `${step} ${typeName} ${cause}`;
  fallbacks.set(key, { step, message: typeName, cause, count: (fallbacks.get(key)?.count ?? 0) + 1 });
  return result;
}

const PLAIN_WELL_KNOWN = ["google.protobuf.Timestamp", "google.protobuf.Duration"];

export function isPlain({ file, typeName }: DescMessage): boolean {
  const isMapped = typeName.startsWith("google.protobuf.") && !PLAIN_WELL_KNOWN.includes(typeName);
  return file.edition === Edition.EDITION_PROTO3 && !isMapped;
}

export type Kind =
  | "message"
  | "string"
  | "bytes"
  | "bool"
  | "double"
  | "int32"
  | "uint32"
  | "int64"
  | "fixed64";

const KINDS: Partial<Record<ScalarType, Kind>> = {
  [ScalarType.STRING]: "string",
  [ScalarType.BYTES]: "bytes",
  [ScalarType.BOOL]: "bool",
  [ScalarType.DOUBLE]: "double",
  [ScalarType.INT32]: "int32",
  [ScalarType.UINT32]: "uint32",
  [ScalarType.INT64]: "int64",
  [ScalarType.UINT64]: "int64",
  [ScalarType.FIXED64]: "fixed64",
};

export function wireTypeOf(kind: Kind): number {
  if (kind === "message" || kind === "string" || kind === "bytes") return 2;
  return kind === "double" || kind === "fixed64" ? 1 : 0;
}

export function isPacked(field: DescField): boolean {
  return field.fieldKind === "list" && field.packed;
}

/** That of the field's values. Undefined for a field that is left to the library. */
export function kindOfField(field: DescField): Kind | undefined {
  if (("longAsString" in field && field.longAsString) || (field.message && !isPlain(field.message)))
    return undefined;
  if (field.fieldKind === "map" && field.mapKey !== ScalarType.STRING) return undefined;
  const kind = field.message ? "message" : KINDS[field.scalar ?? ScalarType.INT32];
  const isMany = field.fieldKind === "list" || field.fieldKind === "map";
  return kind && (!isMany || wireTypeOf(kind) === 2 || isPacked(field)) ? kind : undefined;
}

export const at = (object: string, name: string): string => `${object}[${JSON.stringify(name)}]`;

/** Whether a message lacks the property when the field is unset. */
export function isOptional(field: DescField): boolean {
  return field.fieldKind === "message" || field.proto.proto3Optional;
}

export function zeroOf(field: DescField): string {
  if (field.fieldKind === "list") return "[]";
  if (field.fieldKind === "map") return "{}";
  if (field.scalar === ScalarType.STRING) return '""';
  if (field.scalar === ScalarType.BYTES) return "new Uint8Array(0)";
  if (field.scalar === ScalarType.BOOL) return "false";
  if (!/64$/.test(ScalarType[field.scalar ?? ScalarType.INT32])) return "0";
  return "longAsString" in field && field.longAsString ? '"0"' : "0n";
}

/**
 * Writes a function for the message and for each that it can hold, and returns the first. The source
 * comes from descriptors alone. `nameOf` gives the name of a message's function.
 */
export function compile<Compiled>(
  root: DescMessage,
  helpers: Record<string, unknown>,
  write: (message: DescMessage, nameOf: (other: DescMessage) => string) => string,
): Compiled {
  const names = new Map<DescMessage, string>([[root, "f0"]]);
  const nameOf = (message: DescMessage): string => {
    if (!names.has(message)) names.set(message, `f${names.size}`);
    return names.get(message) ?? "";
  };
  let source = "";
  // The map grows while it is read.
  for (const [message, name] of names) source += `function ${name}${write(message, nameOf)}\n`;
  const link = new Function("UNUSUAL", ...Object.keys(helpers), `"use strict";\n${source}return f0;`);
  return link(UNUSUAL, ...Object.values(helpers));
}

export function perMessage<Compiled>(
  make: (schema: DescMessage) => Compiled,
): (schema: DescMessage) => Compiled | false {
  const made = new Map<DescMessage, Compiled | false>();
  return (schema) => {
    const compiled = made.get(schema) ?? (isPlain(schema) && make(schema));
    made.set(schema, compiled);
    return compiled;
  };
}
