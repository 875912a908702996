// Sessions in Kubernetes' pods, over the API server's WebSockets. Each message starts with its channel's number.
import { PassThrough, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import type { V1Status } from "@kubernetes/client-node";
import type WebSocket from "ws";
import type { Assignment, PodRef } from "../../../gen/muster/v1/agent_service_pb.js";
import type { ExecTarget, SessionTarget } from "../../../gen/muster/v1/session_service_pb.js";
import { podKey } from "../executor.js";
import { type SessionHost, tarCommand } from "../sessions.js";
import type { End, Line, SessionCall, SessionReply } from "../supervisor/session.js";
import { Sessions } from "../supervisor/sessions.js";
import { type Api, collectionPath } from "./api.js";
import { placeOf } from "./manifest.js";

const EXEC = { stdin: 0, stdout: 1, stderr: 2, status: 3, resize: 4, close: 255 };
const PORT = { data: 0, error: 1 };
/** Only the fifth version can end a command's input, and only the fourth forwards ports. */
const [V4, V5] = ["v4.channel.k8s.io", "v5.channel.k8s.io"];
/** A WebSocket's code for an end with no farewell. */
const ABNORMAL = 1006;
const SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];
const BROKEN: End = { exitCode: 1, message: "the connection to the Kubernetes API server broke" };

type Wanted = Pick<ExecTarget, "command"> & Partial<ExecTarget>;

/** The API has no place for variables or a directory. The container's runtime sets TERM. */
function commandOf({ command, env = [], workingDir, gpus }: Wanted): string[] {
  const variables = env
    .filter(({ name }) => !/^(TERM$|MUSTER_)|_VISIBLE_DEVICES$/.test(name))
    .map(({ name, value }) => `${name}=${value}`)
    .concat(gpus ? [`CUDA_VISIBLE_DEVICES=${gpus.indexes.join()}`] : []);
  return [
    ...(workingDir ? ["sh", "-c", 'cd -- "$0" && exec "$@"', workingDir] : []),
    ...(variables.length > 0 ? ["env", "--", ...variables] : []),
    ...(command.length > 0 ? command : SHELL),
  ];
}

function endOf(status: string): End {
  try {
    const { status: outcome, message, details }: V1Status = JSON.parse(status);
    const code = details?.causes?.find(({ reason }) => reason === "ExitCode")?.message;
    return outcome === "Success" || code ? { exitCode: Number(code ?? 0) } : { exitCode: 1, message };
  } catch {
    return BROKEN;
  }
}

/** A line over a socket that may be paused, and so holds little. */
class Channels {
  readonly stdout = new PassThrough();
  readonly stderr = new PassThrough();
  /** Resolves with the WebSocket's closing code, after the last of the output. */
  readonly closed: Promise<number>;

  constructor(
    private readonly socket: WebSocket,
    hear: (channel: number | undefined, data: Buffer) => void,
  ) {
    const outputs = [this.stdout, this.stderr];
    socket.on("message", (message: Buffer) => {
      hear(message[0], message.subarray(1));
      if (outputs.some((output) => output.writableNeedDrain)) socket.pause();
    });
    for (const output of outputs) output.on("drain", () => socket.resume());
    this.closed = new Promise<number>((resolve) => socket.once("close", resolve)).then(async (code) => {
      await Promise.all(outputs.map((output) => finished(output.end())));
      return code;
    });
    socket.resume();
  }

  send(channel: number, data: Uint8Array, done: (error?: Error) => void = () => {}): void {
    this.socket.send(Buffer.concat([Buffer.of(channel), data]), done);
  }

  inputOn(channel: number, final: () => void = () => {}): Writable {
    const input = new Writable({ write: (data, _, done) => this.send(channel, data, done) });
    return input.on("error", () => {}).on("finish", final);
  }
}

async function execLine(api: Api, path: string, container: string, wanted: Wanted): Promise<Line> {
  const { terminal } = wanted;
  const stdin = !!(wanted.stdin || terminal);
  const query = new URLSearchParams({
    container,
    stdin: `${stdin}`,
    stdout: "true",
    stderr: `${!terminal}`,
    tty: `${!!terminal}`,
  });
  for (const word of commandOf(wanted)) query.append("command", word);
  const socket = await api.upgrade(`${path}/exec?${query}`, [V5, V4]);
  if (stdin && !terminal && socket.protocol !== V5) {
    socket.terminate();
    throw new Error("input for a command needs Kubernetes 1.30 or later");
  }
  let status = "";
  const channels: Channels = new Channels(socket, (channel, data) => {
    if (channel === EXEC.stdout) channels.stdout.write(data);
    else if (channel === EXEC.stderr) channels.stderr.write(data);
    else if (channel === EXEC.status) status += data;
  });
  const resize: Line["resize"] =
    terminal &&
    (({ columns, rows }) =>
      channels.send(EXEC.resize, Buffer.from(JSON.stringify({ Width: columns, Height: rows }))));
  if (terminal) resize?.(terminal);
  return {
    input: stdin
      ? channels.inputOn(EXEC.stdin, () => channels.send(EXEC.close, Buffer.of(EXEC.stdin)))
      : undefined,
    stdout: channels.stdout,
    stderr: channels.stderr,
    ended: channels.closed.then(() => endOf(status)),
    resize,
    hangUp: () => socket.terminate(),
  };
}

async function portLine(api: Api, path: string, port: number): Promise<Line> {
  const socket = await api.upgrade(`${path}/portforward?ports=${port}`, [V4]);
  const greeted = new Set<number | undefined>();
  let problem = "";
  const channels: Channels = new Channels(socket, (channel, message) => {
    // Each channel starts with the port's number.
    const data = message.subarray(greeted.has(channel) ? 0 : 2);
    greeted.add(channel);
    if (channel === PORT.data) channels.stdout.write(data);
    else if (channel === PORT.error) problem += data;
  });
  return {
    input: channels.inputOn(PORT.data),
    stdout: channels.stdout,
    stderr: channels.stderr,
    ended: channels.closed.then((code) =>
      problem ? { exitCode: 1, message: problem } : code === ABNORMAL ? BROKEN : { exitCode: 0 },
    ),
    hangUp: () => socket.close(),
  };
}

/** The agent holds these itself, so they end when it does. */
export class KubernetesSessions implements SessionHost {
  readonly #sessions = new Sessions();

  constructor(
    private readonly api: Api,
    private readonly assignmentOf: (key: string) => Assignment | undefined,
  ) {
    api.signal.addEventListener("abort", () => this.#sessions.close());
  }

  open(ref: PodRef, id: string, target: SessionTarget["kind"], lingerMs: number): Promise<void> {
    return this.#sessions.open(podKey(ref), id, lingerMs, async () => {
      const assignment = this.assignmentOf(podKey(ref));
      if (!assignment) throw new Error("its pod has ended, and Kubernetes keeps none of a pod's files");
      const { namespace, name } = placeOf(assignment);
      const path = `${collectionPath("pods", namespace)}/${name}`;
      const first = assignment.pod?.containers[0]?.name ?? "";
      if (target.case === "port") return portLine(this.api, path, target.value);
      if (target.case === "path")
        return execLine(this.api, path, first, { command: tarCommand(target.value) });
      if (target.case === "exec")
        return execLine(this.api, path, target.value.container || first, target.value);
      throw new Error("it was started with no terminal and no input");
    });
  }

  call(ref: PodRef, id: string, call: SessionCall): Promise<SessionReply> {
    return this.#sessions.call(podKey(ref), id, call);
  }
}
