// Takes a fresh clone to a built one. It needs nothing but Node and npm.
import { run, whenChanged } from "./tools.mjs";

await whenChanged("node_modules/.muster-stamp", ["package-lock.json"], () => {
  console.error("Installing dependencies. The first time takes a few minutes.");
  // Only the SQLite of older Nodes needs an install script: see projections/sqlite.ts.
  const scripts = `--ignore-scripts=${Number(process.versions.napi) >= 10}`;
  run("npm", "ci", "--include=dev", "--include=optional", "--loglevel=error", scripts);
});
await import("./build.mjs");
