export const MAX_TAIL_BYTES = 2048;
const MAX_TAIL_LINES = 20;

/** The end of some output as text, for a failure's report. It begins with a whole line where there is one. */
export function lastLines(output: Buffer): string {
  // Decoding can triple the size of what is not UTF-8, so the text is what gets measured.
  const bytes = Buffer.from(output.toString().trimEnd());
  let from = Math.max(0, bytes.length - MAX_TAIL_BYTES);
  if (from > 0 || output.length > MAX_TAIL_BYTES) from = Math.max(from, bytes.indexOf("\n", from) + 1);
  while (((bytes[from] ?? 0) & 0xc0) === 0x80) from++;
  return bytes.subarray(from).toString().split("\n").slice(-MAX_TAIL_LINES).join("\n");
}
