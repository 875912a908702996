// A head and three nodes, set up by the commands of a release's own docs/lab.md.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect } from "vitest";
import { type Card, standInNvidia } from "../support/gpus.js";
import { eventually, ROOT, Sandbox } from "../support/muster.js";
import { MAKE_SWITCH, plugIn } from "../support/networks.js";
import { Machine } from "./machine.js";

export const GUIDE = join(ROOT, "docs/lab.md");
const PEOPLE = ["ada", "bo", "sam"];
const NAMES = ["head.lab", "gpu-01", "gpu-02", "gpu-03"];
const HOSTS = `127.0.0.1 localhost\n${NAMES.map((name, at) => `192.0.2.${at + 1} ${name}\n`).join("")}`;
const FIRST_UID = 61_001;

/** The shell blocks under a page's headings that match, for three nodes. */
export function commandsIn(page: string, heading: RegExp): string[] {
  const sections = readFileSync(page, "utf8").replaceAll("gpu-{01..12}", "gpu-{01..03}").split(/^##+ /m);
  const text = sections.filter((section) => heading.test(section.split("\n")[0])).join("");
  return [...text.matchAll(/^```sh\n(.*?)^```$/gms)].map(([, commands]) => commands);
}

/** A script that waits until its owner has made this file in their home. */
export const gate = (name: string) => `until [ -e ~/${name} ]; do sleep 0.3; done`;

export class Lab extends Sandbox {
  readonly machines = NAMES.map((name) => new Machine(this, name));
  readonly head = this.machines[0];
  readonly nodes = this.machines.slice(1);
  #cables = 0;

  node(name: string): Machine {
    return this.nodes.find((node) => node.name === name);
  }

  setCards(name: string, cards: Card[] = [{}, {}]): void {
    standInNvidia(this.node(name).path("usr/local/bin"), cards);
  }

  /** Gives what the guide asks for: machines, a network, accounts with shared homes, and ssh. */
  async build(): Promise<void> {
    for (const machine of this.machines) machine.install(HOSTS);
    await this.head.boot(() => this.#wire(MAKE_SWITCH));
    for (const { name } of this.nodes) this.setCards(name);
    await Promise.all(this.nodes.map((node) => this.boot(node)));
    const accounts = PEOPLE.map((user, at) => `useradd -l -m -s /bin/bash -u ${FIRST_UID + at} ${user}`);
    for (const machine of this.machines) await machine.run("root", accounts.join("\n"));
  }

  async boot(node: Machine): Promise<void> {
    const host = NAMES.indexOf(node.name) + 1;
    await node.boot(() => this.#wire(plugIn(`port${this.#cables++}`, node.pid, host)), this.head);
    const [, pidAtHead] = /^NSpid:.*\s(\d+)\s+1$/m.exec(readFileSync(`/proc/${node.pid}/status`, "utf8"));
    await this.head.run("root", `echo ${pidAtHead} >/run/machines/${node.name}`);
  }

  async #wire(script: string): Promise<void> {
    const wiring = this.spawnProgram("nsenter", ["--net", "-t", `${this.head.pid}`, "sh", "-ec", script]);
    expect(await wiring.exited).toMatchObject({ code: 0, stderr: "" });
  }

  /** Makes root's clone on the head that of a built release. */
  checkOut(release: string): void {
    const clone = this.head.path("root/clone");
    const { files } = JSON.parse(readFileSync(join(release, "package.json"), "utf8"));
    const names = [...files.filter((name) => !name.startsWith("!")), "package.json"];
    const copy = 'mkdir -p "$0" && (cd "$0" && rm -rf "$@") && cp -r "$@" "$0"';
    execFileSync("sh", ["-c", copy, clone, ...names], { cwd: release });
  }

  /** Runs root's commands in the clone. */
  admin(script: string): Promise<string> {
    return this.head.run("root", `cd clone\n${script}`);
  }

  /** Runs a person's commands on the head. */
  as(user: string, script: string): Promise<string> {
    return this.head.run(user, script);
  }

  /** Waits until a person's commands print this. */
  until(user: string, script: string, wanted: RegExp): Promise<string> {
    return eventually(async () => {
      const printed = await this.as(user, script);
      expect(printed).toMatch(wanted);
      return printed;
    });
  }

  async job(user: string, id: string) {
    return JSON.parse(await this.as(user, `muster jobs ${id} --json`));
  }

  /** Root runs the guide's blocks in one shell, and each person the one that signs in and runs a job. */
  async follow(blocks: string[]): Promise<void> {
    const own = blocks.find((block) => block.startsWith("muster login"));
    const printed = await this.admin(`exec 2>&1\n${blocks.filter((block) => block !== own).join("")}`);
    await this.until("root", "muster node list", /( ready .*){3}/s);
    const secrets = printed.match(/^muster_\S+$/gm);
    const line = /^ +(muster login .*)$/m.exec(printed)?.[1];
    // The guide shortens the pin. A person has the whole line from `token create`.
    const commands = own.replace(/^(.*)…$/m, (_, start) => (line.startsWith(start) ? line : start));
    for (const [at, user] of PEOPLE.entries())
      expect(await this.head.run(user, commands, secrets[at])).toBe("NVIDIA-SMI");
  }

  /** What the units have logged, to show when a test fails. */
  journal(): string {
    const logs = this.machines.map((machine) => machine.path("var/log"));
    return execFileSync("find", [...logs, "-name", "muster-*.log", "-exec", "tail", "-vn", "25", "{}", "+"], {
      encoding: "utf8",
    });
  }
}

/** One lab for the tests of the enclosing suite, set up by the numbered steps of a release's guide. */
export function useLab(
  release: () => string | Promise<string> = () => ROOT,
  edit = (block: string) => block,
): Lab {
  const lab = new Lab();
  beforeAll(async () => {
    const dir = await release();
    await lab.build();
    lab.checkOut(dir);
    await lab.follow(commandsIn(join(dir, "docs/lab.md"), /^\d/).map(edit)).catch((error) => {
      throw new Error(`${error.message}\n${lab.journal()}`, { cause: error });
    });
  });
  beforeEach(({ onTestFailed }) =>
    onTestFailed(async () => {
      console.error(lab.journal());
      // Jobs that are left behind would fail the later tests too.
      await lab.admin(PEOPLE.map((user) => `muster cancel --owner ${user} || true`).join("\n"));
    }),
  );
  afterAll(() => lab.close());
  return lab;
}
