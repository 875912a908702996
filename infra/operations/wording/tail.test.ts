import { expect, test } from "vitest";
import { lastWords, plainLines } from "./tail.js";

test.each([
  ["CUDA OOM\n10%\r20%\r", "CUDA OOM"],
  ["start\r\n\x1b[31mNaN\x1b[0m\r\n\x1b[0m", "NaN"],
  ["boom\nstep 9\rstep 10", "boom"],
  ["boom\n\r 20%|██  | 2/10 [00:01<00:04]", "boom"],
  ["10%\r20%\rError: no data", "Error: no data"],
  ["start\ndisk is 100% full", "disk is 100% full"],
  ["10%\r20%", ""],
])("the last words of %j are %j", (tail, words) => expect(lastWords(tail)).toBe(words));

test("plain lines are as a terminal leaves them", () => {
  expect(plainLines("\x1b[31ma\x1b[0m\r\n\n10%\r20%\r")).toEqual(["a", "", "20%"]);
  expect(plainLines("")).toEqual([]);
});
