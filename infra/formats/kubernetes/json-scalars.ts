import { type DescEnum, type DescField, ScalarType } from "@bufbuild/protobuf";
import { invalid, quoted } from "../../../domain/refusal.js";
import { suggestion } from "./suggest.js";
import { asText, type Tree } from "./tree.js";

const INT32: Range = [-(2n ** 31n), 2n ** 31n - 1n];
const UINT32: Range = [0n, 2n ** 32n - 1n];
const INT64: Range = [-(2n ** 63n), 2n ** 63n - 1n];
type Range = readonly [bigint, bigint];

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?$/;
const INTEGER = /^(?:[+-]?(?:0|[1-9]\d{0,19})|0x[\da-f]{1,16}|0o[0-7]{1,22})$/i;
/** File modes, which people write in octal as 0644. */
const MODES = new Set(["mode", "defaultMode"]);

function readInteger(text: string, [least, most]: Range, path: string): bigint {
  if (/^0\d+$/.test(text))
    throw invalid(path, `${quoted(text)} could be octal or decimal; drop the leading 0`);
  const digits = text.replace(/\.0$/, "");
  if (!INTEGER.test(digits)) throw invalid(path, `expected a whole number, but found ${quoted(text)}`);
  const value = BigInt(digits);
  if (value < least || value > most) throw invalid(path, `${text} is not between ${least} and ${most}`);
  return value;
}

export function readInt32(text: string, path: string): number {
  return Number(readInteger(text, INT32, path));
}

function readDouble(text: string, path: string): number {
  if (DECIMAL.test(text) && Number.isFinite(Number(text))) return Number(text);
  throw invalid(path, `expected a number, but found ${quoted(text)}`);
}

/** Kubernetes reads YAML 1.1, which has more words for true and false. */
function readBoolean(text: string, path: string): boolean {
  if (/^(true|yes|on|y)$/i.test(text)) return true;
  if (/^(false|no|off|n)$/i.test(text)) return false;
  throw invalid(path, `expected true or false, but found ${quoted(text)}`);
}

export function readScalar(field: DescField, type: ScalarType, tree: Tree, path: string): unknown {
  const text = asText(tree, path, type === ScalarType.STRING ? "text" : "a single value");
  switch (type) {
    case ScalarType.STRING:
      return text;
    case ScalarType.BOOL:
      return readBoolean(text, path);
    case ScalarType.DOUBLE:
      return readDouble(text, path);
    case ScalarType.INT32:
      return readInt32(MODES.has(field.name) ? text.replace(/^0(?=[0-7]+$)/, "0o") : text, path);
    case ScalarType.UINT32:
      return Number(readInteger(text, UINT32, path));
    case ScalarType.INT64:
      return readInteger(text, INT64, path);
    case ScalarType.BYTES:
      return Buffer.from(text, "base64");
    default:
      throw new Error(`${field} has a type that Go's JSON form does not use`);
  }
}

/** By number or by name. A name that ends in "Of2021" is written without that ending. */
export function readEnum(schema: DescEnum, tree: Tree, path: string): number {
  const text = asText(tree, path, "a name");
  const names = schema.values.map(({ name }) => name.replace(/Of2021$/, ""));
  const value = schema.values.find(
    ({ number }, index) => String(number) === text || names[index]?.toLowerCase() === text.toLowerCase(),
  );
  if (value) return value.number;
  throw invalid(path, `unknown value ${quoted(text)}${suggestion(text, [...new Set(names)])}`);
}
