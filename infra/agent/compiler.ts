import { setFlagsFromString } from "node:v8";

/**
 * For a process whose work is spread thinly over much code. Inlining takes the optimizer more processor time
 * than it saves there, and that time is taken from jobs.
 */
export function optimizeLightly(): void {
  setFlagsFromString("--no-turbo-inlining");
}
