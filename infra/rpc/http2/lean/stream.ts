import { MAX_UNSENT_BYTES, STREAM_WINDOW_BYTES } from "../side.js";
import { type CallStream, type HeaderFields, RequestBody } from "../stream.js";
import {
  Fault,
  Flag,
  Frame,
  frame,
  MAX_FRAME_BYTES,
  MAX_WINDOW_BYTES,
  uint32,
  Violation,
  widened,
} from "./frames.js";
import { Allowance, type Output } from "./output.js";

export class LeanStream implements CallStream {
  readonly body = new RequestBody(this);
  isOver = false;
  unsentBytes = 0;
  onClose: (() => void) | undefined;
  readonly #allowance: Allowance;
  #unsent: Buffer[] = [];
  #trailers: HeaderFields | undefined;
  #onDrain: (() => void) | undefined;
  #clientHasEnded = false;

  /** `window` is how many bytes of the reply the client will take, and `bytesDue` its content-length. */
  constructor(
    private readonly id: number,
    private window: number,
    private bytesDue: number | undefined,
    private readonly output: Output,
    private readonly forget: (id: number, wasReset: boolean) => void,
  ) {
    this.#allowance = new Allowance(output, id, STREAM_WINDOW_BYTES);
  }

  /** A frame of the request, whose `size` includes its padding. */
  receive(content: Buffer | undefined, size: number, isLast: boolean): void {
    if (this.#clientHasEnded) throw new Violation(Fault.STREAM_CLOSED, `stream ${this.id} has ended`);
    this.#allowance.spend(size);
    this.#clientHasEnded = isLast;
    const kept = content?.length ?? 0;
    if (this.bytesDue !== undefined) {
      this.bytesDue -= kept;
      if (this.bytesDue < 0 || (isLast && this.bytesDue > 0))
        throw new Violation(Fault.PROTOCOL, `stream ${this.id} does not have its content-length`);
    }
    if (kept < size) this.makeRoom(size - kept);
    if (content && kept > 0) this.body.add(content);
    if (isLast) this.body.end();
  }

  /** No gRPC request has a use for them. `trailers` is undefined if they are malformed. */
  receiveTrailers(trailers: HeaderFields | undefined, isLast: boolean): void {
    const isSound = isLast && trailers && !Object.keys(trailers).some((name) => name.startsWith(":"));
    if (!isSound && !this.#clientHasEnded)
      throw new Violation(Fault.PROTOCOL, `stream ${this.id} has been opened before`);
    this.receive(undefined, 0, true);
  }

  makeRoom(bytes: number): void {
    this.output.allowance.giveBack(bytes);
    if (!this.#clientHasEnded && !this.isOver) this.#allowance.giveBack(bytes);
  }

  /** For a WINDOW_UPDATE frame, whose faults end this stream alone. */
  grant(bytes: number): void {
    if (this.window + bytes > MAX_WINDOW_BYTES) this.reset(Fault.FLOW_CONTROL);
    else this.widen(bytes);
  }

  /** A change of settings can make `bytes` negative. */
  widen(bytes: number): void {
    this.window = widened(this.window, bytes);
    this.pump();
  }

  respond(headers: HeaderFields): void {
    if (!this.isOver && !this.#trailers) this.output.sendHeaders(this.id, 0, headers);
  }

  write(bytes: Buffer): void {
    if (!this.isOver && !this.#trailers) this.#queue(bytes);
  }

  drained(): Promise<void> {
    return new Promise((resolve) => {
      if (this.unsentBytes === 0) resolve();
      else this.#onDrain = resolve;
    });
  }

  end(trailers: HeaderFields, lastBytes?: Buffer): void {
    if (this.isOver || this.#trailers) return;
    this.#trailers = trailers;
    this.body.cut();
    if (lastBytes) this.#queue(lastBytes);
    else this.pump();
  }

  #queue(bytes: Buffer): void {
    if (this.output.unsentBytes >= MAX_UNSENT_BYTES) {
      this.reset(Fault.ENHANCE_YOUR_CALM);
      return;
    }
    this.#unsent.push(bytes);
    this.#countUnsent(bytes.length);
    this.pump();
  }

  #countUnsent(bytes: number): void {
    this.unsentBytes += bytes;
    this.output.unsentBytes += bytes;
  }

  reset(fault: number = Fault.CANCEL): void {
    if (!this.isOver) this.output.send(frame(Frame.RST_STREAM, 0, this.id, uint32(fault)));
    this.close(true);
  }

  /** Sends what there is room for. */
  pump(): void {
    const { output, id } = this;
    if (this.isOver) return;
    for (let bytes = this.#unsent[0]; bytes; bytes = this.#unsent[0]) {
      if (this.window <= 0) return;
      const size = Math.min(bytes.length, MAX_FRAME_BYTES, this.window, output.room);
      if (size === 0 && bytes.length > 0) {
        output.waiting.add(this);
        return;
      }
      output.send(frame(Frame.DATA, 0, id, bytes.toString("latin1", 0, size)));
      output.window -= size;
      this.window -= size;
      this.#countUnsent(-size);
      if (size === bytes.length) this.#unsent.shift();
      else this.#unsent[0] = bytes.subarray(size);
    }
    this.#onDrain?.();
    if (!this.#trailers) return;
    output.sendHeaders(id, Flag.END_STREAM, this.#trailers);
    if (this.#clientHasEnded) this.close();
    else this.reset(Fault.NONE);
  }

  close(wasReset = false): void {
    if (this.isOver) return;
    this.isOver = true;
    this.#unsent.length = 0;
    this.#countUnsent(-this.unsentBytes);
    this.body.cut();
    this.output.waiting.delete(this);
    this.forget(this.id, wasReset);
    this.onClose?.();
    this.#onDrain?.();
  }
}
