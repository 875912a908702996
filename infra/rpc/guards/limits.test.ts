import fc from "fast-check";
import { expect, test } from "vitest";
import { Call } from "./call.js";
import { DEFAULT_LIMITS, Meter } from "./limits.js";

function callOf(user: string | undefined, role = "user", remoteAddress = "127.0.0.1") {
  const call = new Call("test", "id", { headers: {}, isHttp2: true, encrypted: false, remoteAddress });
  return Object.assign(call, { caller: user && { user, groups: [], role } });
}

function passes(attempt: () => void): boolean {
  try {
    attempt();
    return true;
  } catch (error) {
    expect(error).toMatchObject({ code: "unavailable", message: expect.stringContaining("try again") });
    return false;
  }
}

/** How many of that many calls, made one after another, are let in. */
function admitted(meter: Meter, count: number, ...caller: Parameters<typeof callOf>): number {
  return Array.from({ length: count }, () => callOf(...caller)).filter((call) => {
    const passed = passes(() => meter.admit(call));
    meter.release(call);
    return passed;
  }).length;
}

test("a caller saves up five seconds of calls, and spends nobody else's", () => {
  let nowMs = 0;
  const meter = new Meter({ ...DEFAULT_LIMITS, callsPerSecond: 10 }, () => nowMs);
  expect(admitted(meter, 100, "ada")).toBe(50);
  expect(admitted(meter, 100, "bob")).toBe(50);
  expect(admitted(meter, 100, "root", "admin")).toBe(100);
  expect(admitted(meter, 100, undefined, "", "127.0.0.2")).toBe(50);
  nowMs = 1000;
  expect(admitted(meter, 100, "ada")).toBe(10);
  nowMs = 1e9;
  expect(admitted(meter, 100, "ada")).toBe(50);
});

test("a crowd of callers does not wipe the debt of one", () => {
  const meter = new Meter({ ...DEFAULT_LIMITS, callsPerSecond: 1 }, () => 0);
  admitted(meter, 5, "ada");
  for (let user = 0; user < 3000; user++) admitted(meter, 1, `user-${user}`);
  expect(admitted(meter, 1, "ada")).toBe(0);
});

test("a call is let in exactly when it fits, whatever came and went before", () => {
  const limits = {
    ...DEFAULT_LIMITS,
    openCalls: 5,
    openCallsPerCaller: 3,
    bytesInFlight: 100,
    callsPerSecond: 0,
  };
  const step = fc.record({ user: fc.constantFrom("ada", "bob", "cy"), bytes: fc.nat(60), ends: fc.nat(12) });
  fc.assert(
    fc.property(fc.array(step, { size: "medium" }), (steps) => {
      const meter = new Meter(limits);
      const open = [];
      const bytesOf = (calls) => calls.reduce((sum, { bytes }) => sum + bytes, 0);
      for (const { user, bytes, ends } of steps) {
        for (const { call } of open.splice(ends, 1)) meter.release(call);
        const own = open.filter((other) => other.user === user);
        const fits =
          open.length < 5 && own.length < 3 && bytesOf(open) + bytes <= 100 && bytesOf(own) + bytes <= 50;
        const call = callOf(user);
        expect(passes(() => meter.admit(call)) && passes(() => meter.hold(call, bytes))).toBe(fits);
        if (fits) open.push({ call, user, bytes });
        else meter.release(call);
      }
    }),
  );
});
