// Sums vitest's JSON reports, and fails if any test failed or was skipped.
import { readFileSync } from "node:fs";

const files = process.argv.slice(2).flatMap((path) => JSON.parse(readFileSync(path, "utf8")).testResults);
const tests = files.flatMap((file) => file.assertionResults);
const count = (status) => tests.filter((test) => test.status === status).length;
const skipped = tests.filter(({ status }) => status !== "passed" && status !== "failed");

for (const { fullName } of skipped) console.log(`not run: ${fullName}`);
console.log(`${count("passed")} passed, ${count("failed")} failed, ${skipped.length} skipped`);
process.exitCode = tests.length > 0 && count("passed") === tests.length ? 0 : 1;
