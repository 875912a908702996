import { createReadStream } from "node:fs";
import { invalid } from "../../domain/refusal.js";

const MAX_MEBIBYTES = 16;

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: "no such file",
  EISDIR: "this is a directory, not a file",
  EACCES: "you may not read this file",
};

/** Counts as it reads, since a pipe or a device has no size to check beforehand. */
async function readBytes(path: string, maxMebibytes: number): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
    size += chunk.length;
    if (size > maxMebibytes * 2 ** 20) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

const MARKS: Readonly<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be" };

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}

function decode(bytes: Buffer, name: string): string {
  const encoding = MARKS[bytes.toString("hex", 0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const text = bytes.toString();
    const place = encoding === "utf-8" ? `${name}:${lineAt(text, text.indexOf("\ufffd"))}` : name;
    throw invalid(place, `this is not ${encoding.toUpperCase()} text; save the file as UTF-8`);
  }
}

let input: Promise<Buffer | undefined> | undefined;

/** The path "-" is standard input, which is kept for a second look. */
export async function readFileBytes(
  path: string,
  name = path,
  maxMebibytes = MAX_MEBIBYTES,
): Promise<Buffer> {
  if (path === "-") input ??= readBytes(path, maxMebibytes);
  const bytes = await ((path === "-" && input) || readBytes(path, maxMebibytes)).catch(
    (error: NodeJS.ErrnoException) => {
      throw invalid(name, REASONS[error.code ?? ""] ?? error.message);
    },
  );
  if (!bytes) throw invalid(name, `the file is larger than ${maxMebibytes} MiB; split it`);
  return bytes;
}

/** The text of a UTF-8 file, or a UTF-16 one with a byte order mark, with "\n" for every line ending. */
export async function readText(path: string, name = path, maxMebibytes = MAX_MEBIBYTES): Promise<string> {
  return decodeText(await readFileBytes(path, name, maxMebibytes), name);
}

/** What `readText` gives for a file of these bytes. */
export function decodeText(bytes: Buffer, name: string): string {
  // Joining files leaves byte order marks at the starts of lines.
  const text = decode(bytes, name)
    .replace(/\r\n?/g, "\n")
    .replace(/^\ufeff+/gm, "");
  const zero = text.indexOf("\0");
  if (zero >= 0)
    throw invalid(
      `${name}:${lineAt(text, zero)}`,
      "this is not text: it holds a zero byte. If it is UTF-16 with no byte order mark, save the file as UTF-8",
    );
  return text;
}
