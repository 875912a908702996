// `npm start [-- FILE…]`: sets up a fresh clone, then becomes `muster dev`.
import "./setup.mjs";

const args = process.argv.slice(2);
const hasFiles = args.some((arg) => /\.(ya?ml|json)$/i.test(arg));
// With nobody at a terminal to stop it, it ends when the files' jobs have.
const exit = hasFiles && !process.stdout.isTTY ? ["--exit"] : [];

process.chdir(process.env.INIT_CWD ?? ".");
process.argv.splice(2, args.length, "dev", ...exit, ...args);
await import("../dist/cmd/muster.js");
