import { Fault, Violation } from "./frames.js";

/** The length of each byte's code in RFC 7541, appendix B, in base 36. The code is canonical, so they define it. */
const LENGTHS = [
  ..."dnsssssssoussussssssssusssssssss6aacd68baa8b8666555666666678f6ca",
  ..."d67777777777777777777777878djde6f56565666577666567655677777fbeds",
  ..."kmkkmmmnmnnnnnonoomnonnnnlmnmnnomlkmmnnlnmmolmnnllmlnmnnkmmmnmmn",
  ..."qqkjmnmpqqqrrqopjlqrrqrollqqsrrrkoklmllnmmppooqnqrqqrrrrrsrrrrrq",
].map((digit) => Number.parseInt(digit, 36));

const [SHORTEST, LONGEST] = [5, 30];
/** The bytes, in the order of their codes. */
const BYTES = Uint8Array.from(LENGTHS.keys()).sort((a, b) => (LENGTHS[a] ?? 0) - (LENGTHS[b] ?? 0) || a - b);
const COUNTS = Uint8Array.from(
  { length: LONGEST + 1 },
  (_, bits) => LENGTHS.filter((n) => n === bits).length,
);

export function decodeHuffman(coded: Uint8Array): string {
  const text = Buffer.allocUnsafe(Math.floor((8 * coded.length) / SHORTEST));
  // The bits read of the next code, the first code of that length, and how many shorter codes there are.
  let [size, bits, code, first, shorter] = [0, 0, 0, 0, 0];
  for (const byte of coded) {
    for (let shift = 7; shift >= 0; shift--) {
      code = (code << 1) | ((byte >> shift) & 1);
      const count = COUNTS[++bits];
      if (count === undefined) throw new Violation(Fault.COMPRESSION, "a header holds an unknown code");
      if (code < first + count) {
        text[size++] = BYTES[shorter + code - first] ?? 0;
        bits = code = first = shorter = 0;
      } else {
        shorter += count;
        first = (first + count) * 2;
      }
    }
  }
  if (bits > 7 || code !== 2 ** bits - 1) throw new Violation(Fault.COMPRESSION, "a header is badly padded");
  return text.toString("latin1", 0, size);
}
