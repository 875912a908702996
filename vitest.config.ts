import { defineConfig } from "vitest/config";

const MINUTE_MS = 60_000;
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
      { test: { name: "clients", include: ["test/clients/**/*.test.ts"], ...slow(10) } },
      { test: { name: "long", include: ["test/long/**/*.test.ts"], ...slow(60) } },
    ],
  },
});
