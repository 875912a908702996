// Usage: npm run meaning [state] [readModels]. A name raises that version whatever the digests say.
import { register } from "node:module";

register("../../bench/harness/typescript.mjs", import.meta.url);
await import("./record.ts");
