import fc from "fast-check";
import { expect, test } from "vitest";
import { formatHostPort, isLoopback, parseHostPort } from "./address.js";

test("an address reads back as it was written", () => {
  const address = fc.record({ host: fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain()), port: fc.nat(65_535) });
  fc.assert(
    fc.property(address, (address) => {
      expect(parseHostPort(formatHostPort(address))).toEqual(address);
    }),
  );
  expect(parseHostPort(":80")).toEqual({ host: "0.0.0.0", port: 80 });
});

test.each(["", "80", "host", "host:65536", "::1:80", "[host]:80", "http://host:80"])(
  "%j is refused",
  (text) => {
    expect(() => parseHostPort(text)).toThrow("is not HOST:PORT");
  },
);

test("only loopback is loopback", () => {
  const hosts = [
    "127.0.0.1",
    "127.9.9.9",
    "::1",
    "LOCALHOST",
    "0.0.0.0",
    "::",
    "10.0.0.1",
    "127.0.0.1.example",
  ];
  expect(hosts.filter(isLoopback)).toEqual(hosts.slice(0, 4));
});
