import { type DestinationStream, type Logger, pino } from "pino";

export type { Logger };

export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

export interface LoggerOptions {
  readonly level?: LogLevel;
  /** Gets a JSON object a line, or text if it is a terminal. Standard error by default. */
  readonly output?: DestinationStream & { readonly isTTY?: boolean };
}

export function createLogger({ level = "info", output = process.stderr }: LoggerOptions = {}): Logger {
  const destination = output.isTTY ? { write: (line: string) => output.write(readable(line)) } : output;
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination,
  );
}

function readable(line: string): string {
  const { time, level, msg = "", err, ...fields } = JSON.parse(line);
  const pairs = Object.entries(fields).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  const head = `${new Date(time).toTimeString().slice(0, 8)} ${level.toUpperCase().padEnd(5)} ${msg}`;
  const cause: string[] = err ? String(err.stack || JSON.stringify(err)).split("\n") : [];
  return `${[head + pairs.join(""), ...cause].map(printable).join("\n")}\n`;
}

function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, "0")}`);
}
