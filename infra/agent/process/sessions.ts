import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { PodRef } from "../../../gen/muster/v1/agent_service_pb.js";
import type { SessionTarget } from "../../../gen/muster/v1/session_service_pb.js";
import { podKey } from "../executor.js";
import type { SessionHost } from "../sessions.js";
import { PODS_DIR, type Question } from "../supervisor/protocol.js";
import type { Line, SessionCall, SessionReply } from "../supervisor/session.js";
import { Sessions } from "../supervisor/sessions.js";
import type { Archive } from "./archive.js";
import { type Entrance, planExec } from "./entrance.js";
import type { LaunchSettings } from "./launcher.js";
import { archiveLine, portLine } from "./lines.js";
import { readRecord } from "./record.js";
import type { Link, Supervisors } from "./supervisors.js";

/** Commands and pods' input are their supervisor's, and so outlive the agent. */
export class ProcessSessions implements SessionHost {
  readonly #own = new Sessions();

  constructor(
    private readonly dir: string,
    private readonly supervisors: Supervisors,
    private readonly archive: Archive,
    private readonly settings: LaunchSettings,
  ) {}

  async open(ref: PodRef, id: string, target: SessionTarget["kind"], lingerMs: number): Promise<void> {
    const key = podKey(ref);
    if (target.case === "path") return this.#own.open(key, id, lingerMs, () => this.#copy(key, target.value));
    if (!this.supervisors.holderOf(key)) throw new Error("it has no process on the node");
    const { assignment, start } = readRecord(join(this.dir, PODS_DIR, key));
    if (target.case === "port") {
      const { host, accountFor } = this.settings;
      return this.#own.open(key, id, lingerMs, async () =>
        portLine(target.value, host, await accountFor(assignment)),
      );
    }
    const exec =
      target.case === "exec"
        ? planExec(
            (await this.#ask(key, { kind: "entrances" })).entrances as Entrance[],
            target.value,
            start.gpus,
          )
        : undefined;
    await this.#ask(key, { kind: "open", id, lingerMs, exec });
  }

  call(ref: PodRef, id: string, call: SessionCall): Promise<SessionReply> {
    const key = podKey(ref);
    return this.#own.has(key, id)
      ? this.#own.call(key, id, call)
      : this.#ask(key, { kind: "call", id, call });
  }

  close(): void {
    this.#own.close();
  }

  /** A session outlives its pod for a while. */
  async #ask(key: string, question: Question): ReturnType<Link["ask"]> {
    return (this.supervisors.holderOf(key) ?? (await this.supervisors.own())).ask(key, question);
  }

  async #copy(key: string, path: string): Promise<Line> {
    const podDir = join(this.dir, PODS_DIR, key);
    const dir = [podDir, this.archive.pathOf(key)].find((each) => existsSync(each));
    if (!dir) throw new Error("the node keeps nothing of this run any more");
    const { assignment, steps } = readRecord(dir);
    const base = steps[assignment.pod?.initContainers.length ?? 0]?.dir ?? "/";
    return archiveLine(
      resolve(
        base.replace(podDir, () => dir),
        path,
      ),
      await this.settings.accountFor(assignment),
    );
  }
}
