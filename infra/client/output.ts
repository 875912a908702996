// Nothing here needs Node, so the console can use it too.
import type { Output } from "../../gen/muster/v1/job_service_pb.js";

/**
 * Holds data back until a cursor covers it, since it would come again after a break, and keeps `cursors` at
 * what has been covered. A reader that stops early does so after a piece that has a cursor.
 */
export async function* covered(
  outputs: AsyncIterable<Output>,
  cursors: Record<number, bigint>,
): AsyncGenerator<Output> {
  let held: Output[] = [];
  for await (const output of outputs) {
    if (output.cursor === 0n && output.data.length > 0) {
      held.push(output);
      continue;
    }
    if (output.cursor !== 0n) {
      cursors[output.pod] = output.cursor;
      yield* held.filter(({ pod }) => pod === output.pod);
      held = held.filter(({ pod }) => pod !== output.pod);
    }
    yield output;
  }
  yield* held;
}
