import type { CommandUnknownOpts } from "@commander-js/extra-typings";

type Verb = readonly [name: string, summary: string, load: () => Promise<{ command: CommandUnknownOpts }>];

/** Every verb, under its heading in `muster --help`. A verb's file exports its `command`. */
export const VERBS: Readonly<Record<string, readonly Verb[]>> = {
  "Start Muster": [
    ["dev", "Start a server and an agent on this machine", () => import("./server/dev.js")],
    ["serve", "Run a server", () => import("./server/serve.js")],
    ["agent", "Add this machine to a cluster, and run its jobs", () => import("./nodes/agent.js")],
    ["relay", "Open a port for JAX or tf.data that outlives the server", () => import("./server/relay.js")],
  ],
  "Run jobs": [
    ["run", "Run a command as a job", () => import("./jobs/run.js")],
    ["submit", "Submit job and queue files", () => import("./jobs/submit.js")],
    ["jobs", "List jobs, or show one", () => import("./jobs/jobs.js")],
    ["top", "Show what running jobs hold and use", () => import("./jobs/top.js")],
    ["logs", "Print jobs' output", () => import("./jobs/logs.js")],
    ["watch", "Print jobs' states as they change", () => import("./jobs/watch.js")],
    ["wait", "Wait until jobs have ended", () => import("./jobs/wait.js")],
    ["explain", "Say why jobs wait, or how they ended", () => import("./jobs/explain.js")],
    ["cancel", "Cancel jobs", () => import("./jobs/cancel.js")],
    ["retry", "Run failed or cancelled jobs again", () => import("./jobs/retry.js")],
    ["requeue", "Stop running jobs and queue them again", () => import("./jobs/requeue.js")],
    ["hold", "Keep jobs from starting", () => import("./jobs/hold.js")],
    ["release", "Let held jobs start", () => import("./jobs/release.js")],
    ["extend", "Raise jobs' time limits", () => import("./jobs/extend.js")],
    ["signal", "Send running jobs a signal", () => import("./jobs/signal.js")],
    ["reprioritize", "Move jobs within their queue", () => import("./jobs/reprioritize.js")],
  ],
  "Work inside a job": [
    ["shell", "Get a shell on a node, or return to one", () => import("./jobs/shell.js")],
    ["exec", "Run a command inside a running job", () => import("./jobs/exec.js")],
    ["forward", "Reach a job's port from here", () => import("./jobs/forward.js")],
    ["cp", "Copy files from a job", () => import("./jobs/cp.js")],
  ],
  Manage: [
    ["queue", "Create, list and change queues", () => import("./queues/queue.js")],
    ["priority-class", "List and set priority classes", () => import("./queues/priority-class.js")],
    [
      "reservation",
      "Reserve slices of accelerators, and reset them",
      () => import("./reservations/reservation.js"),
    ],
    [
      "coordinator",
      "Create, inspect and fail JAX coordinators",
      () => import("./coordinators/coordinator.js"),
    ],
    ["cluster", "Register and list clusters", () => import("./clusters/cluster.js")],
    ["node", "List, drain and remove nodes", () => import("./nodes/node.js")],
    ["tf-data", "Follow TensorFlow's input workers and epochs", () => import("./tf-data/tf-data.js")],
  ],
  "Sign in": [
    ["login", "Save a server's address and your token", () => import("./tokens/login.js")],
    ["logout", "Forget them", () => import("./tokens/logout.js")],
    ["token", "Create, list and revoke tokens", () => import("./tokens/token.js")],
  ],
  "Read the log": [
    ["audit", "Print the log's events, or verify its chain", () => import("./log/audit.js")],
    ["usage", "Sum resource hours by queue and owner", () => import("./log/usage.js")],
    [
      "simulate",
      "Run the scheduler on a workload log, or on this cell's history",
      () => import("./simulate/simulate.js"),
    ],
    ["replay", "Rebuild the read models, or serve a past state", () => import("./log/replay.js")],
    ["backup", "Copy a running server's log", () => import("./log/backup.js")],
    ["cell", "Go on after a restore, or repair the log's times", () => import("./log/cell.js")],
    ["move-log", "Move an embedded log to Kafka", () => import("./log/move-log.js")],
  ],
  "Set up": [
    [
      "slurm",
      "Install sbatch, srun, squeue and the rest, as clients of Muster",
      () => import("./jobs/slurm.js"),
    ],
    ["completion", "Print a shell completion script", () => import("./completion/completion.js")],
  ],
};
