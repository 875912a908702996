// Usage, after a build: node test/simulator/run.mjs FIRST_SEED [LAST_SEED]
import { pathToFileURL } from "node:url";
import { bundleSimulator } from "./bundle.mjs";

await import(pathToFileURL(await bundleSimulator("simulator")).href);
