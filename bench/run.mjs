import { register } from "node:module";
import { workerData } from "node:worker_threads";

process.setSourceMapsEnabled(true);
register("./harness/typescript.mjs", import.meta.url);
// A worker thread needs the hooks too, so it starts here, with its module's URL.
await import(workerData ?? "./harness/main.ts");
