import { expect, test } from "vitest";
import { createLogger } from "./logger.js";

function logTo(isTTY: boolean): string {
  let text = "";
  const write = (line) => {
    text += line;
  };
  const logger = createLogger({ output: { isTTY, write } });
  logger.debug("not shown");
  logger.warn({ job: "a\u009b2J" }, "slow\u001b[2J");
  return text;
}

test("a pipe gets a JSON object a line", () => {
  expect(JSON.parse(logTo(false))).toEqual({
    level: "warn",
    time: expect.stringMatching(/Z$/),
    job: "a\u009b2J",
    msg: "slow\u001b[2J",
  });
});

test("a terminal gets text with no control characters", () => {
  expect(logTo(true).slice("00:00:00 ".length)).toBe('WARN  slow\\x1b[2J job="a\\x9b2J"\n');
});
