import { execFile } from "node:child_process";

export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin";
/** Ends the wait for a dead file server, a silent directory service or a named pipe. */
const TIMEOUT_SECONDS = 30;

export class ProgramFailed extends Error {
  constructor(
    message: string,
    /** Node's own code is a string, such as ENOENT. */
    readonly code: number | string | undefined,
  ) {
    super(message);
  }
}

/** Where the agent's own tools are looked for: the system's come first. */
export function toolPath(): string {
  return `${SYSTEM_PATH}:${process.env.PATH ?? "/sbin"}`;
}

/** Runs a tool with none of the agent's variables, and gives its output. An error's message is the tool's reason. */
export function runProgram([program = "", ...args]: readonly string[], maxBytes = 2 ** 20): Promise<Buffer> {
  const limits = { timeout: 1000 * TIMEOUT_SECONDS, killSignal: "SIGKILL", maxBuffer: maxBytes } as const;
  const options = { ...limits, cwd: "/", env: { PATH: toolPath() }, encoding: "buffer" } as const;
  return new Promise((resolve, reject) => {
    execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const reason = error.killed
        ? `no answer came in ${TIMEOUT_SECONDS} s`
        : stderr.toString().trim().split(": ").at(-1);
      reject(new ProgramFailed(reason || error.message, error.code ?? undefined));
    }).stdin?.end();
  });
}
