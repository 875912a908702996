import { StringDecoder } from "node:string_decoder";
import { oneLine } from "../../../infra/support/words.js";

const ESCAPE = "\x1b";
/** Colours, and what progress bars use: back, up, erase the line, show and hide the cursor. */
const HARMLESS = `${ESCAPE}\\[(?:[\\d;:]{0,60}m|\\d{0,3}[AGK]|\\?25[hl])|[\\n\\r\\t\\b]`;
const PIECE = new RegExp(`(${HARMLESS})|.`, "gsu");
const UNFINISHED = new RegExp(`${ESCAPE}(?:\\[[\\d;:?]{0,60})?$`);

/** A job's output may be anyone's. This lets it draw progress bars, but not set the clipboard or ask the terminal to type. */
export class TerminalFilter {
  private readonly decoder = new StringDecoder("utf8");
  private held = "";

  push(data: Uint8Array): string {
    const text = this.held + this.decoder.write(data);
    this.held = UNFINISHED.exec(text)?.[0] ?? "";
    const ready = text.slice(0, text.length - this.held.length);
    return ready.replace(PIECE, (piece, harmless?: string) => harmless ?? oneLine(piece));
  }

  end(): string {
    return oneLine(this.held + this.decoder.end());
  }
}
