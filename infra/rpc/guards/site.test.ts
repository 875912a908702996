import { hostname } from "node:os";
import { expect, test } from "vitest";
import { as, echoPort, http1 } from "../testing/port.js";
import { parseOrigin, SiteGuard } from "./site.js";

function admits(headers, options = {}, isHttp2 = false) {
  try {
    new SiteGuard(options).check({ headers, isHttp2, encrypted: false, remoteAddress: "" });
    return true;
  } catch (error) {
    expect(error.code).toBe("denied");
    return false;
  }
}

test.each([
  ["127.0.0.1:50051", true],
  ["[::1]:50051", true],
  ["LocalHost", true],
  [`${hostname()}:1`, true],
  ["head.lab.:1", true],
  ["a.pool.lab", true],
  ["a.b.pool.lab", false],
  ["localhost.other.example", false],
  ["127.0.0.1.other.example", false],
  [`${hostname()}.other.example`, false],
  ["other.example@localhost", false],
  ["", false],
])("host %j: %s", (host, admitted) => {
  expect(admits({ host }, { allowedHosts: ["Head.Lab", "*.pool.lab"] })).toBe(admitted);
});

test.each([
  ["http://localhost:1", true],
  ["https://jobs.example", true],
  ["http://localhost:2", false],
  ["http://jobs.example", false],
  ["null", false],
])("origin %s: %s", (origin, admitted) => {
  expect(admits({ host: "localhost:1", origin }, { allowedOrigins: ["https://jobs.example"] })).toBe(
    admitted,
  );
});

test("a port that takes any host name does so only where no browser can go", () => {
  expect(admits({ ":authority": "other.example" }, { anyHostOverHttp2: true }, true)).toBe(true);
  expect(admits({ host: "other.example" }, { anyHostOverHttp2: true })).toBe(false);
});

test("an origin is one site, with no path", () => {
  expect(parseOrigin("HTTPS://Jobs.Example:443/")).toBe("https://jobs.example");
  for (const text of ["*", "jobs.example", "https://*.example", "https://jobs.example/app", "file:///"]) {
    expect(() => parseOrigin(text)).toThrow("is not one site's origin");
  }
});

test("an admitted site's page gets CORS headers, and no other does", async () => {
  const { address } = await echoPort({ allowedOrigins: ["https://jobs.example"] });
  const from = (origin, options) =>
    http1(`${address}/test.Echo/Say`, {
      headers: { origin, "content-type": "application/json", ...as("ada").headers },
      ...options,
    });
  const allowed = { "access-control-allow-origin": "https://jobs.example" };
  expect(await from("https://jobs.example", { method: "OPTIONS" })).toMatchObject({
    status: 204,
    headers: { ...allowed, "access-control-allow-headers": expect.stringContaining("Authorization") },
  });
  expect(await from("https://jobs.example", { body: "{}" })).toMatchObject({ status: 200, headers: allowed });
  for (const options of [{ method: "OPTIONS" }, { body: "{}" }]) {
    const { status, headers } = await from("https://other.example", options);
    expect([status, headers["access-control-allow-origin"]]).toEqual([403, undefined]);
  }
});
