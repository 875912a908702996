import { setTimeout as sleep } from "node:timers/promises";
import type { Census } from "./census.js";
import { containedWith } from "./contained.js";
import { type Inlet, openInlet } from "./inlet.js";
import type { Pipe, Pipes } from "./pipes.js";
import { sendSignal } from "./processes.js";
import type { Exec, Terms } from "./protocol.js";
import type { End, Line } from "./session.js";
import type { Spawner, Spawners, Streams } from "./spawners.js";

const KILL_AFTER_MS = 5_000;
/** What a command leaves running may hold its streams open for ever. Time spent waiting for the reader is free. */
const DRAIN = { looks: 100, everyMs: 20 };

export interface Tools {
  readonly census: Census;
  readonly spawners: Spawners;
  readonly pipes: Pipes;
}

/** Starts a further process in a pod. It counts as the pod's, and so ends with the pod. */
export async function exec(
  { census, pipes, spawners }: Tools,
  terms: Terms,
  wanted: Exec,
  isOver: () => boolean,
): Promise<Line> {
  const { uid, stdin, terminal } = wanted;
  const outputs: Pipe[] = [];
  let inlet: Inlet | undefined;
  const release = (): void => {
    inlet?.close();
    for (const pipe of outputs.splice(0)) pipe.close();
  };
  let spawner: Spawner;
  let streams: Streams;
  try {
    while (outputs.length < 2) outputs.push(await pipes.open(uid));
    streams = ["/dev/null", outputs[0]?.path ?? "", outputs[1]?.path ?? ""];
    if (stdin || terminal) inlet = await openInlet(pipes, streams, uid, terminal);
    if (isOver()) throw new Error("the pod has ended");
    spawner = spawners.take();
  } catch (error) {
    release();
    throw error;
  }
  const leader = spawner.leader.pid;
  census.enrol(leader, terms.tag);
  let refusal = "";
  let hasExited = false;
  let onFork = (): void => {};
  const forked = new Promise<void>((resolve) => {
    onFork = resolve;
  }).then(() => {
    inlet?.opened();
    // The pod's last look for processes may have missed this one.
    if (isOver()) void signal("SIGKILL");
  });

  async function signal(name: NodeJS.Signals): Promise<void> {
    await forked;
    await census.refreshed();
    if (hasExited) return;
    const inside = wanted.mark ? containedWith(wanted.mark) : [];
    for (const pid of inside) sendSignal(pid, name);
    if (inside.length > 0 && name !== "SIGKILL") return;
    for (const { pid, session } of census.members(terms.tag)) if (session === leader) sendSignal(pid, name);
  }

  async function run(): Promise<End> {
    const exitCode = await spawner.run(wanted.command, inlet?.streams ?? streams, terms, {
      forked: onFork,
      refused(reason) {
        refusal = reason;
      },
    });
    hasExited = true;
    const [reason = "", ...detail] = refusal.split(" ");
    const told = wanted.refusals[reason]?.concat(...detail.map((word) => ` ${word}`));
    const message = told ?? (exitCode !== 0 && isOver() ? "its job has ended" : "");
    inlet?.seal();
    for (const pipe of outputs) pipe.seal();
    // What the command leaves running is first seen as the pod's.
    await census.refreshed();
    census.dismiss(leader, terms.tag);
    spawner.close();
    for (let looks = 0; looks < DRAIN.looks && outputs.some(({ reader }) => !reader.readableEnded); ) {
      await sleep(DRAIN.everyMs);
      if (!outputs.some(({ reader }) => reader.isPaused())) looks++;
    }
    release();
    return { exitCode: refusal === "no-program" ? 127 : exitCode, message };
  }

  return {
    input: inlet?.input,
    stdout: outputs[0]?.reader,
    stderr: outputs[1]?.reader,
    ended: run(),
    resize: inlet?.resize,
    signal: (name) => void signal(name),
    hangUp() {
      if (hasExited) return;
      void signal("SIGHUP").then(() => signal("SIGCONT"));
      setTimeout(() => void signal("SIGKILL"), KILL_AFTER_MS);
    },
  };
}
