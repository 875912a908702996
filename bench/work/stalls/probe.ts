import type { DescMethod, MessageInitShape } from "@bufbuild/protobuf";
import type { Muster } from "../../../test/support/muster.js";
import { cpuMeter, untilQuiet } from "../../harness/figures.js";
import { encode, type Grpc, pathOf } from "../../harness/grpc.js";
import { callsDuring } from "../bystander.js";

export interface Cost {
  readonly waitMs: number;
  readonly cpuMs: number;
}

/** Runs some commands, each at that share of its limit. `tag` makes their names their own. */
export type Scenario = (probe: Probe, share: number, tag: string) => Promise<void>;

/** Notes what each command costs the server, and how long it keeps another caller waiting. */
export class Probe {
  readonly costs = new Map<string, Cost>();

  constructor(
    readonly muster: Muster,
    private readonly grpc: Grpc,
    readonly tfDataUrl: string,
  ) {}

  async measure(title: string, work: () => Promise<unknown>): Promise<void> {
    const { muster } = this;
    const { pid } = muster.server;
    await untilQuiet(pid);
    const spentMs = cpuMeter(pid);
    const { ms } = await callsDuring(muster, () => work().then(() => muster.jobs.listJobs({ pageSize: 1 })));
    this.costs.set(title, { waitMs: Math.max(...ms), cpuMs: spentMs() });
  }

  /** Encoding and decoding are kept out of the measured time, since they would hold up the other calls here. */
  readonly command = async <Method extends DescMethod>(
    title: string,
    method: Method,
    request: MessageInitShape<Method["input"]>,
    followUp?: (reply: Buffer) => Promise<unknown>,
  ): Promise<void> => {
    const bytes = encode(method.input, request);
    await this.measure(title, () => this.grpc.send(pathOf(method), bytes).then(followUp));
  };

  readonly repeat = <Method extends DescMethod>(
    title: string,
    times: number,
    method: Method,
    request: MessageInitShape<Method["input"]>,
  ): Promise<void> => {
    const bytes = encode(method.input, request);
    return this.measure(title, async () => {
      for (let done = 0; done < times; done++) await this.grpc.send(pathOf(method), bytes);
    });
  };

  post(title: string, path: string, json: unknown): Promise<void> {
    const { url, token } = this.muster;
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const body = Buffer.from(JSON.stringify(json));
    return this.measure(title, async () => {
      const response = await fetch(url + path, { method: "POST", headers, body });
      const text = await response.text();
      if (!response.ok) throw new Error(`${path}: ${text}`);
    });
  }
}
