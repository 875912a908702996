import { spawn } from "@lydell/node-pty";
import { eventually } from "./process.js";
import type { Sandbox } from "./sandbox.js";

/** A command on a real terminal of 80 by 24. */
export function onTerminal(sandbox: Sandbox, [program, ...args]: string[], env: NodeJS.ProcessEnv = {}) {
  const pty = spawn(program, args, {
    cwd: sandbox.dir,
    env: { ...sandbox.env, ...env, TERM: "xterm" },
  });
  let unread = "";
  pty.onData((text) => {
    unread += text;
  });
  const terminal = {
    pty,
    exited: new Promise<number>((resolve) => pty.onExit(({ exitCode }) => resolve(exitCode))),
    /** Waits for this among what has been shown since the last match. */
    async shows(wanted: RegExp): Promise<RegExpExecArray> {
      const found = await eventually(() => {
        const match = wanted.exec(unread);
        if (!match)
          throw new Error(`the terminal does not show ${wanted}, but ${JSON.stringify(unread.slice(-800))}`);
        return match;
      });
      unread = unread.slice(found.index + found[0].length);
      return found;
    },
    type(keys: string, then: RegExp): Promise<RegExpExecArray> {
      pty.write(keys);
      return terminal.shows(then);
    },
  };
  return terminal;
}
