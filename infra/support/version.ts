import { existsSync, readFileSync } from "node:fs";

// Tests run this file from the source, and everything else from dist/.
const beside = new URL("../../package.json", import.meta.url);
const manifest = existsSync(beside) ? beside : new URL("../../../package.json", import.meta.url);

export const VERSION: string = JSON.parse(readFileSync(manifest, "utf8")).version;
