import { create } from "@bufbuild/protobuf";
import { deviceText } from "../../../domain/capacity/devices.js";
import { AMD_GPU, GPU } from "../../../domain/capacity/resources.js";
import { DeviceSchema, type NodeSpec } from "../../../gen/muster/v1/capacity_pb.js";
import type { Logger } from "../../support/logger.js";
import { type Environment, messageOf } from "../executor.js";
import { amd } from "./amd.js";
import { nvidia } from "./nvidia.js";
import { checkWishes, inheritedGpus, offerOf, type Wishes } from "./offer.js";
import { briefly, type Found, type Reading, Tool, type Vendor } from "./tool.js";

const DEFAULT_PROBE_INTERVAL_MS = 10_000;
const PROBE_TIMEOUT_MS = 30_000;
/** The operator's check runs with every so many probes, while it passes. */
const PROBES_PER_CHECK = 6;
const LOST: Reading = { fault: "it is lost: the driver no longer lists it" };

export interface GpuOptions extends Wishes {
  readonly logger: Logger;
  /** A shell command. */
  readonly healthCheck?: string | undefined;
  readonly probeIntervalMs?: number | undefined;
  readonly probeTimeoutMs?: number;
}

interface Source {
  readonly vendor: Vendor;
  /** Undefined until its tool has answered. */
  found: Found[] | undefined;
  problem: string;
}

/** Knows the node's GPUs, what is wrong with them and how busy they are. It also runs the operator's check. */
export class Gpus {
  offered: Found[] = [];
  /** What the operator's check holds against the whole node, or "". */
  unwell = "";
  #onProbe = (_changed: boolean): void => {};
  readonly #sources: Source[];
  readonly #check: Tool;
  #readings = new Map<string, Reading>();
  /** By device. */
  #accused = new Map<string, string>();
  #troubles: string[] = [];
  #probes = 0;
  #last: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;
  #wantsCheck = true;
  #timer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly options: GpuOptions,
    private readonly env: NodeJS.ProcessEnv,
  ) {
    const { probeTimeoutMs = PROBE_TIMEOUT_MS } = options;
    const vendors = [
      nvidia(new Tool("nvidia-smi", env, probeTimeoutMs)),
      amd(new Tool("amd-smi", env, probeTimeoutMs)),
    ];
    const hasNone = inheritedGpus(env)?.length === 0;
    this.#sources = (hasNone ? [] : vendors).map((vendor) => ({ vendor, found: undefined, problem: "" }));
    const { MUSTER_TOKEN: _, ...tokenless } = env;
    this.#check = new Tool("/bin/sh", tokenless, probeTimeoutMs, "the health check");
  }

  static async open(options: GpuOptions, env = process.env): Promise<Gpus> {
    const gpus = new Gpus(options, env);
    await gpus.probe();
    if (!gpus.#problem) checkWishes([...gpus.found, ...gpus.offered], gpus.offered, options);
    return gpus;
  }

  /** Also those that are not offered. */
  get found(): Found[] {
    return this.#sources.flatMap(({ found }) => found ?? []);
  }

  get #problem(): string {
    return this.#sources.flatMap(({ problem }) => problem || []).join("; ");
  }

  /** `onProbe` hears of each probe, and of whether it changed what `describe` gives. */
  watch(onProbe: (changed: boolean) => void): void {
    this.#onProbe = onProbe;
    this.#timer = setInterval(() => {
      const isFailing = this.unwell !== "" || this.#accused.size > 0;
      void this.probe(++this.#probes % PROBES_PER_CHECK === 0 || isFailing);
    }, this.options.probeIntervalMs ?? DEFAULT_PROBE_INTERVAL_MS).unref();
  }

  close(): void {
    clearInterval(this.#timer);
    this.#onProbe = () => {};
  }

  /** Resolves after a probe that began after this call. Callers share one. */
  probe(withCheck = true): Promise<void> {
    this.#wantsCheck ||= withCheck;
    this.#next ??= this.#last.then(() => {
      this.#next = undefined;
      this.#last = this.#probe();
      return this.#last;
    });
    return this.#next;
  }

  readingOf({ card }: Found): Reading | undefined {
    return this.#readings.get(card);
  }

  faultOf(device: Found): string {
    return this.readingOf(device)?.fault || (this.#accused.get(device.id) ?? "");
  }

  /** What is wrong with any of the devices, or with the node by the operator's check; or "". */
  troubleWith(devices: readonly Found[]): string {
    const bad = devices.find((device) => this.faultOf(device));
    return bad ? `${deviceText(bad)} is faulty: ${this.faultOf(bad)}` : this.unwell;
  }

  /** Probes again if that could explain a failure on the devices, and says what is wrong. */
  async examine(devices: readonly Found[]): Promise<string> {
    if (this.options.healthCheck || devices.some(({ card }) => card)) await this.probe();
    return this.troubleWith(devices);
  }

  describe(node: NodeSpec): NodeSpec {
    const { [GPU]: _, ...resources } = node.resources;
    const labels: Record<string, string> = {};
    for (const { resource, model } of this.offered.toReversed()) {
      resources[resource] = String(this.offered.filter((device) => device.resource === resource).length);
      if (model) labels[`${resource}.product`] = model.replace(/[^A-Za-z0-9_.]+/g, "-");
    }
    const devices = this.offered.map((device) =>
      create(DeviceSchema, { ...device, fault: this.faultOf(device) }),
    );
    const unwell = node.unwell || this.unwell;
    return {
      ...node,
      resources,
      labels: { ...labels, ...node.labels },
      devices,
      gpuProblem: this.#problem,
      unwell,
    };
  }

  /** CUDA numbers only the devices that it can open, so numbers shift behind a fence, or past a lost card. */
  environmentFor(devices: readonly Found[], isFenced: boolean): { names: string[]; env: Environment } {
    const mayShift = isFenced || [...this.#readings.values()].some(({ fault }) => fault);
    const names = devices.map(({ id, name, card }) =>
      mayShift && card && /^(GPU|MIG)-/.test(id) ? id : name,
    );
    const of = (isAmd: boolean): string[] =>
      names.filter((_, at) => (devices[at]?.resource === AMD_GPU) === isAmd);
    const isByBus = this.found.length > 0 && !inheritedGpus(this.env);
    const order = isByBus ? "PCI_BUS_ID" : this.env.CUDA_DEVICE_ORDER;
    // HIP also obeys CUDA_VISIBLE_DEVICES, and counts among the devices that ROCR_VISIBLE_DEVICES leaves.
    const cuda = of(false).length > 0 ? of(false) : [...of(true).keys()];
    const hasAmd = this.found.some(({ resource }) => resource === AMD_GPU);
    const env = {
      CUDA_VISIBLE_DEVICES: cuda.join(),
      ...(order && { CUDA_DEVICE_ORDER: order }),
      ...(hasAmd && { ROCR_VISIBLE_DEVICES: of(true).join() }),
    };
    return { names, env };
  }

  async #probe(): Promise<void> {
    const before = this.offered.length;
    const withCheck = this.#wantsCheck;
    this.#wantsCheck = false;
    const readings = await Promise.all(this.#sources.map((source) => this.#ask(source)));
    this.#readings = new Map(readings.flat());
    const hasTool = this.#sources.some(({ found, problem }) => found || problem);
    this.offered = offerOf(hasTool ? this.found : undefined, this.options, this.env);
    if (withCheck) await this.#runCheck();
    const faults = this.offered.map((device) => this.faultOf(device) && this.troubleWith([device]));
    const troubles = [this.#problem, this.unwell, ...faults].filter(Boolean);
    const fresh = troubles.filter((each) => !this.#troubles.includes(each));
    const gone = this.#troubles.filter((each) => !troubles.includes(each));
    for (const problem of fresh) this.options.logger.warn({ problem }, "a probe has found a fault");
    for (const problem of gone) this.options.logger.info({ problem }, "a fault has gone");
    this.#troubles = troubles;
    this.#onProbe(fresh.length + gone.length > 0 || this.offered.length !== before);
  }

  /** Never throws. A card that was once listed stays, so that its loss is seen. */
  async #ask(source: Source): Promise<[string, Reading][]> {
    const { vendor } = source;
    if (!source.found && !source.problem && this.#probes > 0) return [];
    try {
      source.found ??= await vendor.list();
      const readings = source.found && (await vendor.read(source.found));
      source.problem = "";
      return source.found?.map(({ card }) => [card, readings?.get(card) ?? LOST]) ?? [];
    } catch (error) {
      source.problem = messageOf(error);
      return source.found?.map(({ card }) => [card, { fault: source.problem }]) ?? [];
    }
  }

  /** A failed check is about the devices that its lines name, or else about the node. */
  async #runCheck(): Promise<void> {
    if (!this.options.healthCheck) return;
    const { failure, output, isHung } = await this.#check.run("-c", this.options.healthCheck);
    this.#accused = new Map();
    for (const line of failure && !isHung ? output.split("\n") : []) {
      const [, name, reason = ""] = /^GPU (\S+): (.*)/.exec(line) ?? [];
      for (const { id, index } of this.offered)
        if (name === id || name === index)
          this.#accused.set(id, `the health check failed: ${briefly(reason)}`);
    }
    this.unwell = this.#accused.size > 0 ? "" : failure;
  }
}
