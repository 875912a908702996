import {
  create,
  type DescField,
  type DescMessage,
  type DescOneof,
  type MessageInitShape,
  type MessageShape,
  ScalarType,
} from "@bufbuild/protobuf";
import {
  at,
  compile,
  fallBack,
  GIVE_UP,
  isOptional,
  isPlain,
  perMessage,
  UNUSUAL,
  zeroOf,
} from "./source.js";

function unusual(): never {
  throw UNUSUAL;
}

const bytes = (value: unknown): unknown => (value instanceof Uint8Array ? value : unusual());

type NameOf = (other: DescMessage) => string;

/** The name of the function that each of the field's values goes through, if any does. */
function converterOf({ message, scalar }: DescField, nameOf: NameOf): string {
  if (message) return isPlain(message) ? nameOf(message) : "unusual";
  return scalar === ScalarType.BYTES ? "bytes" : "";
}

function valueSource(field: DescField, nameOf: NameOf): string {
  const [given, convert] = [at("init", field.localName), converterOf(field, nameOf)];
  if (convert === "") return given;
  if (field.fieldKind === "map") return `Object.keys(${given}).length === 0 ? {} : unusual()`;
  return field.fieldKind === "list" ? `${given}.map(${convert})` : `${convert}(${given})`;
}

function oneofSource({ localName, fields }: DescOneof, nameOf: NameOf): string {
  const given = at("init", localName);
  const cases = fields.map((field) => {
    const name = JSON.stringify(field.localName);
    return `${given}?.case === ${name} ? { case: ${name}, value: ${converterOf(field, nameOf)}(${given}.value) } : `;
  });
  return `${cases.join("")}{ case: undefined }`;
}

const builderOf = perMessage((schema) =>
  compile<(init: unknown) => unknown>(schema, { unusual, bytes }, ({ typeName, members }, nameOf) => {
    const [always, optional]: [string[], string[]] = [[], []];
    for (const member of members) {
      const [key, given] = [JSON.stringify(member.localName), at("init", member.localName)];
      if (member.kind === "oneof") always.push(`${key}: ${oneofSource(member, nameOf)}`);
      else if (isOptional(member))
        optional.push(`if (${given} != null) m[${key}] = ${valueSource(member, nameOf)};`);
      else always.push(`${key}: ${given} == null ? ${zeroOf(member)} : ${valueSource(member, nameOf)}`);
    }
    return `(init) {
      if (init.$typeName === ${JSON.stringify(typeName)}) return init;
      if (typeof init !== "object" || init.$typeName !== undefined || Array.isArray(init)) ${GIVE_UP}
      const m = { $typeName: ${JSON.stringify(typeName)}, ${always.join(", ")} };
      ${optional.join("\n")}
      return m;
    }`;
  }),
);

/** The same message as `create`. */
export function build<Schema extends DescMessage>(
  schema: Schema,
  init: MessageInitShape<Schema>,
): MessageShape<Schema> {
  const builder = builderOf(schema);
  if (!builder) return create(schema, init);
  try {
    return builder(init) as MessageShape<Schema>;
  } catch (thrown) {
    return fallBack("build", schema, thrown, () => create(schema, init));
  }
}
