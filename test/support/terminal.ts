import { spawn } from "@lydell/node-pty";
import { eventually } from "./process.js";
import { MUSTER, type Sandbox } from "./sandbox.js";

/** `muster ARGS…` on a real terminal of 80 by 24. */
export function onTerminal(sandbox: Sandbox, args: string[], env: NodeJS.ProcessEnv = {}) {
  const pty = spawn(process.execPath, [MUSTER, ...args], {
    cwd: sandbox.dir,
    env: { ...sandbox.env, ...env, TERM: "xterm" },
  });
  let unread = "";
  pty.onData((text) => {
    unread += text;
  });
  return {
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
  };
}
