import type { Account } from "../process/accounts.js";
import { become } from "../process/run-as.js";
import { stepScript } from "../process/script.js";
import type { Command } from "../supervisor/protocol.js";
import { apptainerScript } from "./apptainer.js";
import { isEngine, type PodStep } from "./box.js";
import { engineExecScript, engineScript, type Input } from "./engine.js";

export interface Manner extends Input {
  readonly account: Account;
  readonly umask: string;
  /** The words that put it behind its pod's fence. */
  readonly fence?: readonly string[] | undefined;
  /** The step is a further process in a container that runs. */
  readonly isExec?: boolean;
}

/** How a supervisor runs the step: on the host, or in its image. */
export function commandOf(step: PodStep, { account, fence = [], umask, isExec, ...input }: Manner): Command {
  const box = step.box && { ...step.box, hasCommand: isExec || step.box.hasCommand };
  const words = [...fence, ...become(account)];
  if (!box) return { script: stepScript(step, umask), become: words };
  if (!isEngine(box.runtime)) return { script: apptainerScript(step, box, umask), become: words };
  return {
    script: isExec ? engineExecScript(step, box, input) : engineScript(step, box, umask, input),
    become: [],
  };
}
