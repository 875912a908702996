// HTTP/2's framing (RFC 9113). What is sent is built as Latin-1 text, which joins for less than buffers do.

export const PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
export const FRAME_HEAD_BYTES = 9;
/** The protocol's default, which every peer takes. */
export const MAX_FRAME_BYTES = 16_384;
export const FIRST_WINDOW_BYTES = 65_535;
export const MAX_WINDOW_BYTES = 2 ** 31 - 1;
export const PRIORITY_BYTES = 5;
/** Leaves out the reserved bit of an id or an increment. */
export const LOW_31_BITS = 0x7fffffff;
const SETTING_BYTES = 6;
const MIN_GOAWAY_BYTES = 8;

export const Frame = {
  DATA: 0,
  HEADERS: 1,
  PRIORITY: 2,
  RST_STREAM: 3,
  SETTINGS: 4,
  PUSH_PROMISE: 5,
  PING: 6,
  GOAWAY: 7,
  WINDOW_UPDATE: 8,
  CONTINUATION: 9,
} as const;

export const Flag = { END_STREAM: 1, ACK: 1, END_HEADERS: 4, PADDED: 8, PRIORITY: 32 } as const;

export const Setting = {
  ENABLE_PUSH: 2,
  MAX_CONCURRENT_STREAMS: 3,
  INITIAL_WINDOW_SIZE: 4,
  MAX_FRAME_SIZE: 5,
  MAX_HEADER_LIST_SIZE: 6,
} as const;

export const Fault = {
  NONE: 0,
  PROTOCOL: 1,
  INTERNAL: 2,
  FLOW_CONTROL: 3,
  STREAM_CLOSED: 5,
  FRAME_SIZE: 6,
  REFUSED_STREAM: 7,
  CANCEL: 8,
  COMPRESSION: 9,
  ENHANCE_YOUR_CALM: 11,
} as const;

/** The client has broken the protocol or passed a limit. It is told why, and its connection ends. */
export class Violation extends Error {
  constructor(
    readonly fault: number,
    message: string,
  ) {
    super(message);
  }
}

export function uint32(value: number): string {
  return String.fromCharCode(value >>> 24, (value >>> 16) & 255, (value >>> 8) & 255, value & 255);
}

export function frame(type: number, flags: number, id: number, payload = ""): string {
  const { length } = payload;
  const head = String.fromCharCode(
    0,
    length >> 8,
    length & 255,
    type,
    flags,
    id >>> 24,
    (id >>> 16) & 255,
    (id >>> 8) & 255,
    id & 255,
  );
  return head + payload;
}

/** A header block, in as many frames as it needs. */
export function headerFrames(id: number, flags: number, block: string, type: number = Frame.HEADERS): string {
  if (block.length <= MAX_FRAME_BYTES) return frame(type, flags | Flag.END_HEADERS, id, block);
  const rest = headerFrames(id, 0, block.slice(MAX_FRAME_BYTES), Frame.CONTINUATION);
  return frame(type, flags, id, block.slice(0, MAX_FRAME_BYTES)) + rest;
}

export function settingsFrame(settings: readonly (readonly [number, number])[]): string {
  const payload = settings.map(([id, value]) => String.fromCharCode(0, id) + uint32(value)).join("");
  return frame(Frame.SETTINGS, 0, 0, payload);
}

/** The payload of a DATA or HEADERS frame, without its padding and the `skip` bytes that precede its content. */
export function contentOf(payload: Buffer, flags: number, skip = 0): Buffer {
  const isPadded = (flags & Flag.PADDED) !== 0;
  if (!isPadded && skip === 0) return payload;
  const [start, end] = [Number(isPadded) + skip, payload.length - (isPadded ? (payload[0] ?? 0) : 0)];
  if (start > end) throw new Violation(Fault.PROTOCOL, "a frame is shorter than its padding");
  return payload.subarray(start, end);
}

/** `priority` is a PRIORITY frame's payload, or that part of a HEADERS frame. Priorities are otherwise ignored. */
export function checkPriority(id: number, priority: Buffer): void {
  if ((priority.readInt32BE() & LOW_31_BITS) === id)
    throw new Violation(Fault.PROTOCOL, `stream ${id} cannot depend on itself`);
}

/** The initial window that a SETTINGS frame sets for streams, if it sets one. */
export function streamWindowIn(payload: Buffer): number | undefined {
  let window: number | undefined;
  for (let at = 0; at < payload.length; at += SETTING_BYTES) {
    const [setting, value] = [payload.readUInt16BE(at), payload.readUInt32BE(at + 2)];
    const isBadFrameSize =
      setting === Setting.MAX_FRAME_SIZE && (value < MAX_FRAME_BYTES || value >= 2 ** 24);
    if (isBadFrameSize || (setting === Setting.ENABLE_PUSH && value > 1))
      throw new Violation(Fault.PROTOCOL, `setting ${setting} cannot be ${value}`);
    if (setting === Setting.INITIAL_WINDOW_SIZE) window = widened(0, value);
  }
  return window;
}

export function widened(window: number, bytes: number): number {
  if (window + bytes > MAX_WINDOW_BYTES) throw new Violation(Fault.FLOW_CONTROL, "a window is too large");
  return window + bytes;
}

const SIZES: ReadonlyMap<number, number> = new Map([
  [Frame.PRIORITY, PRIORITY_BYTES],
  [Frame.RST_STREAM, 4],
  [Frame.PING, 8],
  [Frame.WINDOW_UPDATE, 4],
]);

/** What can be told of a frame from its head alone. */
export function checkHead(type: number, id: number, length: number): void {
  const isCut =
    type === Frame.SETTINGS
      ? length % SETTING_BYTES !== 0
      : type === Frame.GOAWAY && length < MIN_GOAWAY_BYTES;
  if (isCut || length > MAX_FRAME_BYTES || length !== (SIZES.get(type) ?? length))
    throw new Violation(Fault.FRAME_SIZE, `a frame of type ${type} cannot have ${length} bytes`);
  if (type === Frame.WINDOW_UPDATE || type > Frame.CONTINUATION) return;
  const isForConnection = type === Frame.SETTINGS || type === Frame.PING || type === Frame.GOAWAY;
  if (type === Frame.PUSH_PROMISE || isForConnection !== (id === 0))
    throw new Violation(Fault.PROTOCOL, `a client cannot send a frame of type ${type} on stream ${id}`);
}
