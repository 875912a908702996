import type { CommandUnknownOpts } from "@commander-js/extra-typings";

type Verb = readonly [name: string, summary: string, load: () => Promise<{ command: CommandUnknownOpts }>];

/** Every verb, under its heading in `muster --help`. A verb's file exports its `command`. */
export const VERBS: Readonly<Record<string, readonly Verb[]>> = {
  "Start Muster": [
    ["dev", "Start a server and an agent on this machine", () => import("./dev.js")],
    ["serve", "Run a server", () => import("./serve.js")],
    ["agent", "Add this machine to a cluster, and run its jobs", () => import("./agent.js")],
    ["relay", "Open a port for JAX or tf.data that outlives the server", () => import("./relay.js")],
  ],
  "Run jobs": [
    ["run", "Run a command as a job", () => import("./run.js")],
    ["submit", "Submit job and queue files", () => import("./submit.js")],
    ["jobs", "List jobs, or show one", () => import("./jobs.js")],
    ["logs", "Print jobs' output", () => import("./logs.js")],
    ["watch", "Print jobs' states as they change", () => import("./watch.js")],
    ["wait", "Wait until jobs have ended", () => import("./wait.js")],
    ["explain", "Say why jobs wait, or how they ended", () => import("./explain.js")],
    ["cancel", "Cancel jobs", () => import("./cancel.js")],
    ["retry", "Run failed or cancelled jobs again", () => import("./retry.js")],
    ["reprioritize", "Move jobs within their queue", () => import("./reprioritize.js")],
  ],
  Manage: [
    ["queue", "Create, list and change queues", () => import("./queue.js")],
    ["priority-class", "List and set priority classes", () => import("./priority-class.js")],
    ["reservation", "Reserve slices of accelerators, and reset them", () => import("./reservation.js")],
    ["coordinator", "Create, inspect and fail JAX coordinators", () => import("./coordinator.js")],
    ["cluster", "Register and list clusters", () => import("./cluster.js")],
    ["node", "List and drain nodes", () => import("./node.js")],
    ["tf-data", "Follow TensorFlow's input workers and epochs", () => import("./tf-data.js")],
  ],
  "Sign in": [
    ["login", "Save a server's address and your token", () => import("./login.js")],
    ["logout", "Forget them", () => import("./logout.js")],
    ["token", "Create, list and revoke tokens", () => import("./token.js")],
  ],
  "Read the log": [
    ["audit", "Print the log's events, or verify its chain", () => import("./audit.js")],
    ["usage", "Sum resource hours by queue and owner", () => import("./usage.js")],
    ["replay", "Rebuild the read models, or serve a past state", () => import("./replay.js")],
    ["backup", "Copy a running server's log", () => import("./backup.js")],
    ["move-log", "Move an embedded log to Kafka", () => import("./move-log.js")],
  ],
  "Set up": [["completion", "Print a shell completion script", () => import("./completion.js")]],
};
