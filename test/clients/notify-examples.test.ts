import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { tempDir } from "../../infra/agent/testing/bench.js";
import { ROOT } from "../support/muster.js";

const notice = {
  recipient: "ada",
  summary: "Job 7 ($(id)) failed",
  job: { number: 7 },
  lastLines: "<!channel> oops\n",
};

test("the mail example hands sendmail a message, and only for an address", () => {
  const SENDMAIL = join(tempDir(), "sendmail");
  writeFileSync(SENDMAIL, '#!/bin/sh\necho "$*"; cat', { mode: 0o755 });
  const mail = (fields) =>
    execFileSync(join(ROOT, "examples/notify-mail.sh"), {
      input: JSON.stringify({ ...notice, ...fields }),
      env: { ...process.env, SENDMAIL },
      encoding: "utf8",
      stdio: "pipe",
    });
  expect(mail({})).toMatch(
    /^-i -- ada\nTo: ada\nSubject: \[muster] Job 7 \(\$\(id\)\) failed\n.*\n\n.*oops/s,
  );
  expect(mail({ recipient: "ada lovelace" })).toBe("");
});

test("the chat example posts plain text to its webhook", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const env = { WEBHOOK_URL: `http://127.0.0.1:${server.address().port}` };
  const child = execFile(process.execPath, [join(ROOT, "examples/notify-chat.mjs")], { env });
  child.stdin.end(JSON.stringify(notice));
  const [request, response] = await once(server, "request");
  expect((await json(request)).text).toMatch(/^ada: Job 7 .*\n```\n&lt;!channel> oops/);
  response.end();
  expect(await once(child, "exit")).toEqual([0, null]);
});
