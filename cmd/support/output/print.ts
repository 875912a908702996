import { type DescMessage, type MessageShape, toJsonString } from "@bufbuild/protobuf";
import { oneLine } from "../../../infra/support/words.js";

/** A line of data, on standard output. */
export function print(line: string): void {
  process.stdout.write(`${oneLine(line)}\n`);
}

/** While a job has this terminal, a newline alone does not go back to the margin. */
export const notes = { lineEnd: "\n" };

/** A line of progress or advice, on standard error. */
export function note(line: string): void {
  process.stderr.write(oneLine(line) + notes.lineEnd);
}

export function printJson<Desc extends DescMessage>(schema: Desc, message: MessageShape<Desc>): void {
  print(toJsonString(schema, message));
}

/** Prints an answer as JSON if that was asked for, and otherwise as the lines that `render` gives. */
export function show<Desc extends DescMessage>(
  options: { readonly json?: boolean },
  schema: Desc,
  message: MessageShape<Desc>,
  render: (message: MessageShape<Desc>) => readonly string[],
): void {
  if (options.json) printJson(schema, message);
  else render(message).forEach(print);
}

const drains = new Map<NodeJS.WriteStream, Promise<void>>();

/** Waits for a slow reader, so that a long stream does not pile up in memory. */
export async function drained(stream: NodeJS.WriteStream = process.stdout): Promise<void> {
  if (!stream.writableNeedDrain) return;
  if (!drains.has(stream)) drains.set(stream, new Promise((resolve) => stream.once("drain", resolve)));
  await drains.get(stream);
  drains.delete(stream);
}
