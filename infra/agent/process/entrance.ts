// How a further process gets into a container of a running pod.
import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { quoted } from "../../../domain/refusal.js";
import { plural } from "../../../domain/text.js";
import type { ExecTarget } from "../../../gen/muster/v1/session_service_pb.js";
import type { Environment } from "../executor.js";
import { gpusInside, isEngine, type PodStep } from "../images/box.js";
import { commandOf } from "../images/command.js";
import type { Exec } from "../supervisor/protocol.js";
import type { Account } from "./accounts.js";
import { explainRefusal } from "./exit.js";
import { become } from "./run-as.js";

const MARK_VARIABLE = "MUSTER_EXEC_TAG";
const REFUSALS = [
  "no-directory",
  "closed-directory",
  "not-executable",
  "no-program",
  "no-interpreter",
  "not-running",
  "open-groups",
];
/** These say which pod a process is in and which devices are its own. */
const PODS_OWN = /^MUSTER_|_VISIBLE_DEVICES$|^CUDA_DEVICE_ORDER$/;
/** What else a task of srun has from its pod. The rest may be what the batch script has unset. */
const FOR_TASKS = /^SLURMD?_|^(PATH|HOME|USER|LOGNAME|PYTHONUNBUFFERED)$/;

/** It holds the container's secrets, so only the pod's supervisor keeps it, in memory. */
export interface Entrance extends Omit<PodStep, "argv"> {
  readonly account: Account;
  readonly umask: string;
  readonly fence?: readonly string[];
}

function devicesFor({ gpus: choice }: ExecTarget, env: Environment, gpus: readonly string[]): Environment {
  if (!choice) return {};
  const chosen = choice.indexes.map((index) => {
    if (index >= gpus.length) throw new Error(`the pod has ${plural(gpus.length, "GPU")}, counted from 0`);
    return gpus[index];
  });
  const names = Object.keys(env).filter(
    (name) => name.endsWith("_VISIBLE_DEVICES") && env[name] === gpus.join(),
  );
  return Object.fromEntries(names.map((name) => [name, chosen.join()]));
}

/** `gpus` are the pod's. */
export function planExec(entrances: readonly Entrance[], target: ExecTarget, gpus: readonly string[]): Exec {
  const entrance = entrances.find(({ name }) => name === target.container || target.container === "");
  if (!entrance) throw new Error(`the pod has no container ${quoted(target.container)}`);
  const { name, env, dir, account, umask, box } = entrance;
  const mark = box && isEngine(box.runtime) ? randomUUID() : undefined;
  const added = target.env.filter((each) => !(PODS_OWN.test(each.name) && Object.hasOwn(env, each.name)));
  const kept = Object.entries(env).filter(
    ([each]) => !target.isTask || PODS_OWN.test(each) || FOR_TASKS.test(each),
  );
  const ownGpus = (target.gpus?.indexes.map((index) => gpus[index]) ?? gpus).join();
  const step: PodStep = {
    name,
    argv:
      target.command.length > 0
        ? target.command
        : [box || /\/(nologin|false)$/.test(account.shell) ? "sh" : account.shell],
    env: {
      ...Object.fromEntries(kept),
      ...Object.fromEntries(added.map((each) => [each.name, each.value])),
      ...devicesFor(target, env, gpusInside(box?.runtime, gpus)),
      ...(target.isTask && ownGpus && { SLURM_STEP_GPUS: ownGpus }),
      ...(mark && { [MARK_VARIABLE]: mark }),
    },
    dir: target.workingDir ? resolve(dir || "/", target.workingDir) : dir,
    box,
  };
  const summary = { name, program: step.argv[0] ?? "", dir: step.dir, image: box?.image };
  return {
    command: commandOf(step, {
      account,
      fence: entrance.fence,
      umask,
      stdin: target.stdin,
      terminal: !!target.terminal,
      isExec: true,
    }),
    mark: mark && `${MARK_VARIABLE}=${mark}`,
    uid: become(account).length > 0 ? account.uid : undefined,
    stdin: target.stdin,
    terminal: target.terminal,
    refusals: Object.fromEntries(REFUSALS.map((refusal) => [refusal, explainRefusal(refusal, summary)])),
  };
}
