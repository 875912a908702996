import { type Output, OutputSchema } from "../../../gen/muster/v1/job_service_pb.js";
import { oneLine } from "../../../infra/support/words.js";
import { drained, note, printJson } from "./print.js";
import { TerminalFilter } from "./terminal.js";

const NEWLINE = 0x0a;
const RETURN = 0x0d;
const MAX_LINE_BYTES = 64 * 1024;

/** One pod's standard output or error. With a prefix it is written in whole lines, so that pods do not mix. */
class Channel {
  private readonly filter?: TerminalFilter;
  private readonly prefix: Buffer;
  private partial = Buffer.alloc(0);

  constructor(
    readonly stream: NodeJS.WriteStream,
    prefix: string,
  ) {
    this.prefix = Buffer.from(oneLine(prefix));
    if (stream.isTTY) this.filter = new TerminalFilter();
  }

  push(data: Uint8Array): void {
    this.write(this.prefix.length === 0 ? data : this.wholeLines(data));
    if (this.partial.length > MAX_LINE_BYTES) this.write(this.wholeLines(Buffer.of(NEWLINE)));
  }

  end(): void {
    if (this.partial.length > 0) this.push(Buffer.of(NEWLINE));
    if (this.filter) this.stream.write(this.filter.end());
  }

  private wholeLines(data: Uint8Array): Buffer {
    const bytes = Buffer.concat([this.partial, data]);
    const pieces: Buffer[] = [];
    let start = 0;
    for (let at = 0; at < bytes.length; at++) {
      const redraws = bytes[at] === RETURN && at + 1 < bytes.length && bytes[at + 1] !== NEWLINE;
      if (bytes[at] !== NEWLINE && !redraws) continue;
      pieces.push(this.prefix, bytes.subarray(start, at + 1));
      start = at + 1;
    }
    this.partial = bytes.subarray(start);
    return Buffer.concat(pieces);
  }

  private write(data: Uint8Array): void {
    if (data.length > 0) this.stream.write(this.filter?.push(data) ?? data);
  }
}

export interface OutputStyle {
  readonly json?: boolean;
  /** What each line of a pod's output starts with. Without one, a pipe gets the bytes as they are. */
  readonly prefix: (pod: number) => string;
}

/** Copies a run's standard output and error to this process's. A gap in them makes the command fail. */
export async function printOutput(outputs: AsyncIterable<Output>, style: OutputStyle): Promise<void> {
  const channels = new Map<string, Channel>();
  try {
    for await (const output of outputs) {
      if (output.gap) process.exitCode = 1;
      if (style.json) {
        printJson(OutputSchema, output);
        await drained();
        continue;
      }
      const key = `${output.pod} ${output.stderr}`;
      const channel =
        channels.get(key) ??
        new Channel(output.stderr ? process.stderr : process.stdout, style.prefix(output.pod));
      channels.set(key, channel);
      if (output.notice) note(`${style.prefix(output.pod)}muster: ${output.notice}`);
      channel.push(output.data);
      await drained(channel.stream);
    }
  } finally {
    for (const channel of channels.values()) channel.end();
  }
}
