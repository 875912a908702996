import type { Socket } from "node:net";
import { CONNECTION_WINDOW_BYTES } from "../side.js";
import type { HeaderFields } from "../stream.js";
import { Fault, FIRST_WINDOW_BYTES, Frame, frame, headerFrames, uint32, Violation } from "./frames.js";
import { encodeHeaders, NO_TABLE } from "./hpack.js";

/** Past this much that the socket has not taken, replies wait in their streams. */
const SOCKET_AHEAD_BYTES = 256 * 1024;
/** A client that asks for more, such as answers to pings, and reads none of it, is not read either. */
const MAX_UNREAD_BYTES = 2 * SOCKET_AHEAD_BYTES;
/** Room is given back in pieces of at least this size. */
const GRANT_BYTES = 64 * 1024;

/** How much a client may still send, on a stream or, with the id 0, on its connection. */
export class Allowance {
  #owed = 0;

  constructor(
    private readonly output: Output,
    private readonly id: number,
    private left: number,
  ) {}

  spend(bytes: number): void {
    this.left -= bytes;
    if (this.left < 0) throw new Violation(Fault.FLOW_CONTROL, "more was sent than the window allows");
  }

  giveBack(bytes: number): void {
    this.#owed += bytes;
    if (this.#owed < GRANT_BYTES) return;
    this.output.send(frame(Frame.WINDOW_UPDATE, 0, this.id, uint32(this.#owed)));
    this.left += this.#owed;
    this.#owed = 0;
  }
}

/** Runs work that an event has set off, and ends only this connection if it throws. */
export type Confine = (work: () => void) => void;

interface Sender {
  pump(): void;
}

/** One connection's frames. Those that are made together leave in one write. */
export class Output {
  readonly allowance = new Allowance(this, 0, CONNECTION_WINDOW_BYTES);
  /** The streams that wait for room, in the order of their turns. */
  readonly waiting = new Set<Sender>();
  /** How many bytes of replies the client will take. */
  window = FIRST_WINDOW_BYTES;
  /** What waits in all the streams. */
  unsentBytes = 0;
  #text = "";
  #isDue = false;
  #blockPrefix = NO_TABLE;

  /** The greeting waits for the next frame, which saves a write. */
  constructor(
    private readonly socket: Socket,
    greeting: string,
    private readonly confine: Confine,
  ) {
    this.#text = greeting;
    socket.on("drain", () => {
      socket.resume();
      confine(this.pump);
    });
  }

  /** For replies, now. */
  get room(): number {
    return this.#text.length + this.socket.writableLength > SOCKET_AHEAD_BYTES ? 0 : this.window;
  }

  send(frames: string): void {
    this.#text += frames;
    if (this.#isDue) return;
    this.#isDue = true;
    process.nextTick(this.#flush);
  }

  sendHeaders(id: number, flags: number, headers: HeaderFields): void {
    this.send(headerFrames(id, flags, this.#blockPrefix + encodeHeaders(headers)));
    this.#blockPrefix = "";
  }

  /** Gives each waiting stream a turn, while there is room. */
  readonly pump = (): void => {
    if (this.waiting.size === 0) return;
    for (const stream of [...this.waiting]) {
      if (this.room <= 0) return;
      this.waiting.delete(stream);
      stream.pump();
    }
  };

  end(): void {
    this.#flush();
    this.socket.end();
  }

  readonly #flush = (): void => {
    const [{ socket }, text] = [this, this.#text];
    this.#text = "";
    this.#isDue = false;
    if (text === "" || !socket.writable) return;
    if (socket.write(text, "latin1")) this.confine(this.pump);
    else if (socket.writableLength > MAX_UNREAD_BYTES) socket.pause();
  };
}
