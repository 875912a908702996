import fc from "fast-check";
import { expect, test } from "vitest";
import { as, echoPort, http1 } from "../testing/port.js";
import { compileTemplate } from "./template.js";

async function start() {
  const { address } = await echoPort();
  return async (path, options = {}) => {
    const { status, body } = await http1(address + path, { ...as("ada"), ...options });
    return [status, body];
  };
}

test("the body, the query and the path each fill their part of the request", async () => {
  const call = await start();
  expect(await call("/v1/say", { body: '\ufeff{"text":"who"}\r\n' })).toEqual([200, '{"text":"ada"}']);
  expect(await call("/v1/say", { body: "" })).toEqual([200, "{}"]);
  expect(await call("/v1/notes/a%20b?is_set=true&numbers=1&numbers=2&inner.count=7&$alt=json")).toEqual([
    200,
    '{"text":"notes/a b","inner":{"count":7},"isSet":true,"numbers":[1,2]}',
  ]);
  expect(await call("/v1/notes/a:wrap?text=loses&inner.count=1", { body: '{"text":"in"}' })).toEqual([
    200,
    '{"text":"notes/a","inner":{"text":"in","count":1}}',
  ]);
});

test("mistakes are refused in the door's JSON", async () => {
  const call = await start();
  const refused = (status, message) => [
    status,
    expect.stringMatching(`^{"error":{"status":${status},.*${message}`),
  ];
  expect(await call("/v1/say", { body: "{}", headers: {} })).toEqual(refused(401, "needs a token"));
  expect(await call("/v1/say", { body: "{}", ...as("node") })).toEqual(refused(403, "needs the role user"));
  expect(await call("/v1/say", { body: "{" })).toEqual(refused(400, "JSON"));
  expect(await call("/v1/say", { body: Buffer.from([0xff]) })).toEqual(refused(400, "not UTF-8"));
  expect(await call("/v1/notes/a?cuont=1")).toEqual(refused(400, "no parameter.*cuont"));
  expect(await call("/v1/notes/a?count=x")).toEqual(refused(400, "count: .*is not a value"));
  expect(await call("/v1/notes/a?count=1&count=2")).toEqual(refused(400, "more than once"));
  expect(await call("/v1/notes/%zz")).toEqual(refused(400, "percent-encoding"));
  expect(await call("/v1/say")).toEqual(refused(405, "takes POST, not GET"));
  expect((await call("/v1/nothing"))[0]).toBe(404);
});

test("a stream is a line a message, and has an error's status only if it fails before the first", async () => {
  const call = await start();
  expect(await call("/v1/repeat/a?count=2")).toEqual([
    200,
    '{"result":{"count":1}}\n{"result":{"count":2}}\n',
  ]);
  expect(await call("/v1/repeat/refuse")).toEqual([400, expect.stringMatching(/^{"error":/)]);
  expect(await call("/v1/repeat/refuse?count=1")).toEqual([
    200,
    expect.stringMatching(/^{"result".*\n{"error":/),
  ]);
});

test("a plain route passes the same guards", async () => {
  const call = await start();
  expect(await call("/files/a/b.txt")).toEqual([200, "ada reads a/b.txt"]);
  expect(await call("/files/a", { method: "HEAD" })).toEqual([200, ""]);
  expect((await call("/files/a", { headers: {} }))[0]).toBe(401);
});

test("any escaped text comes out of a path as it went in", () => {
  const template = compileTemplate("/v1.0/{queue}/sets/{id}:watch");
  const text = fc.string({ unit: "binary", minLength: 1 });
  fc.assert(
    fc.property(text, text, (queue, id) => {
      const path = `/v1.0/${encodeURIComponent(queue)}/sets/${encodeURIComponent(id)}:watch`;
      expect(template.params(path)).toEqual({ queue, id });
      expect(template.matches(path.replace("v1.0", "v1x0"))).toBe(false);
    }),
  );
});
