import { defineConfig } from "vitest/config";

const MINUTE_MS = 60_000;
const CHECKS = "test/clients/*/check.test.ts";
const slow = (minutes: number) => ({
  testTimeout: minutes * MINUTE_MS,
  hookTimeout: 10 * MINUTE_MS,
  globalSetup: ["test/support/kafka-setup.ts"],
});

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      {
        test: {
          name: "unit",
          include: ["{cmd,domain,projections,infra}/**/*.test.ts"],
          setupFiles: ["test/support/seed.ts"],
          testTimeout: MINUTE_MS,
        },
      },
      {
        test: {
          name: "e2e",
          include: ["test/e2e/**/*.test.ts"],
          server: { deps: { external: [/\/dist\//] } },
          ...slow(3),
        },
      },
      { test: { name: "clients", include: ["test/clients/**/*.test.ts"], exclude: [CHECKS], ...slow(10) } },
      // These have time limits of their own, so each gets the machine to itself.
      {
        test: { name: "checks", include: [CHECKS], maxWorkers: 1, sequence: { groupOrder: 1 }, ...slow(10) },
      },
      { test: { name: "long", include: ["test/long/**/*.test.ts"], ...slow(60) } },
    ],
  },
});
