// Takes a fresh clone to a built one. It needs nothing but Node and npm.
import { run, whenChanged } from "./tools.mjs";

await whenChanged("node_modules/.muster-stamp", ["package-lock.json"], () => {
  console.error("Installing dependencies. The first time takes a few minutes.");
  run("npm", "ci", "--include=dev", "--loglevel=error");
});
await import("./build.mjs");
