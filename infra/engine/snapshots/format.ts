// An object's fields follow its first mention. That of an array, map or set, or of an object that lies deep
// in others, only creates it: its content follows later, in the order of creation.

export enum Tag {
  Undefined,
  Null,
  False,
  True,
  Whole,
  Negative,
  Double,
  BigInt,
  Ascii,
  Utf16,
  RecentText,
  Seen,
  Bytes,
  Array,
  Map,
  Set,
  Object,
}

export const CONSTANTS = [undefined, null, false, true];
export const MAX_DEPTH = 32;
/** Only so many texts are remembered at a time, since most are ids that are not mentioned again. */
export const RECENT_TEXTS = 1 << 14;
