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

/** By its byte order mark or, as YAML does, by where the zero byte of an ASCII first character falls. */
function encodingOf([first, second]: Buffer): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) return "utf-16be";
  return "utf-8";
}

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}

function decode(bytes: Buffer, name: string): string {
  const encoding = encodingOf(bytes);
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const text = new TextDecoder(encoding).decode(bytes);
    const line = lineAt(text, text.indexOf("\ufffd"));
    throw invalid(`${name}:${line}`, `this is not ${encoding.toUpperCase()} text; save the file as UTF-8`);
  }
}

/** The text of a UTF-8 or UTF-16 file, with "\n" for every line ending. The path "-" is standard input. */
export async function readText(path: string, name = path, maxMebibytes = MAX_MEBIBYTES): Promise<string> {
  const bytes = await readBytes(path, maxMebibytes).catch((error: NodeJS.ErrnoException) => {
    throw invalid(name, REASONS[error.code ?? ""] ?? error.message);
  });
  if (!bytes) throw invalid(name, `the file is larger than ${maxMebibytes} MiB; split it`);
  return decodeText(bytes, name);
}

/** What `readText` gives for a file of these bytes. */
export function decodeText(bytes: Buffer, name: string): string {
  // Joining files leaves byte order marks at the starts of lines.
  const text = decode(bytes, name)
    .replace(/\r\n?/g, "\n")
    .replace(/^\ufeff+/gm, "");
  const zero = text.indexOf("\0");
  if (zero >= 0) throw invalid(`${name}:${lineAt(text, zero)}`, "this is not text: it holds a zero byte");
  return text;
}
