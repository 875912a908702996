import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Session } from "./session.js";

test("however calls are repeated and overlap, each byte passes once and in order", async () => {
  const steps = fc.array(
    fc.record({ data: fc.uint8Array({ minLength: 1 }), again: fc.nat(20), confirm: fc.boolean() }),
  );
  const passesOnce = fc.asyncProperty(steps, async (plan) => {
    const echo = new PassThrough();
    const session = new Session({ input: echo, stdout: echo, ended: new Promise(() => {}), hangUp() {} });
    let [sent, confirmed] = [Buffer.alloc(0), 0];
    for (const { data, again, confirm } of plan) {
      const offset = Math.max(sent.length - again, confirmed);
      sent = Buffer.concat([sent, data]);
      const write = {
        kind: "write",
        offset,
        data: sent.subarray(offset).toString("base64"),
        eof: false,
        readOffset: confirmed,
      };
      expect((await session.write(write)).offset).toBe(sent.length);
      await new Promise(setImmediate);
      expect((await session.read(offset)).chunks).toEqual([{ data: write.data, stderr: false }]);
      if (confirm) confirmed = sent.length;
    }
  });
  await fc.assert(passesOnce, { seed: 1 });
});
