import { add, amountOf, type Resources, subtract } from "../../capacity/resources.js";
import type { Node } from "../../capacity/state.js";
import { type Change, charge, expectedRunMs } from "../../jobs/accounts.js";
import { inHeapOrder } from "../../jobs/ready-heaps.js";
import type { Job, QueueState } from "../../jobs/state.js";
import { type Berth, giveBack, SLOTS, type Tenant } from "./berth.js";
import { Board, type LiveBoard } from "./board.js";
import { holdingsOf } from "./judge.js";
import { Contender, type Waiting } from "./line.js";
import { Pass, type Step } from "./pass.js";
import { type Counted, type Home, limitMsOf, type Unit } from "./unit.js";

/** How much of a long line is copied: its first heaps, and their first jobs. */
const MAX_HEAPS = 500;
const MAX_JOBS = 5_000;

/** A copy of the board on which the scheduler runs without making events, for dry runs and estimates. */
export class Paper extends Board {
  readonly #copies = new Map<Counted, Counted>();
  #keptSerial = 2 ** 52;

  constructor(live: LiveBoard, nowMs: number) {
    super(live.state, live.fleet.copy());
    const pass = new Pass(live, nowMs);
    const parties = live.line.tiers.flatMap((tier) => pass.order(tier)).slice(0, MAX_HEAPS);
    // Each owner's first heaps, since owners take turns.
    const each = live.line.size <= MAX_HEAPS ? MAX_HEAPS : Math.ceil(MAX_HEAPS / parties.length);
    const firsts = parties.flatMap(({ contenders }) => contenders.slice(0, each));
    for (const { unit, job } of firsts) {
      const jobs = inHeapOrder(live.state.jobs.byId.get(job.id) as Job, Math.ceil(MAX_JOBS / firsts.length));
      // A dry run takes its time, and the real jobs may change meanwhile.
      this.enqueue(
        unit,
        jobs.map((real) => ({ ...real })),
      );
    }
  }

  override read<Item extends Counted>(item: Item): Item {
    return (this.#copies.get(item) as Item | undefined) ?? item;
  }

  edit<Item extends Counted>(item: Item): Item {
    const known = this.#copies.get(item);
    if (known) return known as Item;
    const copy = {
      ...item,
      ...("held" in item && { held: new Map(item.held), used: new Map(item.used) }),
      ...("stopping" in item && {
        stopping: new Map(item.stopping),
        heldByClass: structuredClone(item.heldByClass),
      }),
    };
    this.#copies.set(item, copy);
    return copy;
  }

  /** `jobs` are alike, and in order. */
  enqueue(unit: Unit, jobs: readonly Waiting[]): void {
    this.#advance(unit, jobs.toReversed());
  }

  #advance(unit: Unit, rest: Waiting[]): void {
    const job = rest.pop();
    if (job) this.line.add(new Contender(unit, job, rest));
    this.noteChange();
  }

  /** Takes the scheduler's next step, and returns it. */
  step(nowMs: number): Step | undefined {
    const step = new Pass(this, nowMs).next();
    if (!step || step.kind === "pause") return step;
    const { unit, job, rest } = step.contender;
    this.line.remove(step.contender);
    this.#advance(unit, rest);
    if (step.kind === "start") this.#start(unit, step.placed, nowMs);
    else {
      if (step.kind === "preempt") for (const victim of step.victims) this.#stop(victim, nowMs);
      const nodes = step.kind === "preempt" ? step.placed.map(({ node }) => node) : [];
      this.#advance(unit, [{ ...job, kept: { serial: job.kept?.serial ?? this.#keptSerial++, nodes } }]);
    }
    return step;
  }

  #charge(tenant: Tenant, change: Change, nowMs: number): void {
    const { home, priorityClass, held, reserved, leaving } = tenant;
    if (reserved) return;
    const queue: QueueState = this.edit(home.queue);
    charge(queue, this.edit(home.account), priorityClass, held, change, nowMs);
    if (leaving) change(queue.stopping, held);
    this.line.restand(home);
  }

  #start(unit: Unit, placed: readonly Berth[], nowMs: number): void {
    const { queue, account, array, shape, rule } = unit;
    const holdings = holdingsOf(unit, placed);
    this.edit(account).ready--;
    if (array) this.edit(array).running++;
    for (const [pod, demand] of unit.demands.entries()) {
      const berth = this.fleet.at((placed[pod] as Berth).node) as Berth;
      const home: Home = { queue, account, array: pod === 0 ? array : undefined };
      const tenant: Tenant = {
        ...{
          job: undefined,
          home,
          rule,
          priorityClass: shape.priorityClass,
          reserved: shape.reservation !== "",
        },
        ...{ held: holdings[pod] as Resources, slots: berth.size.slotsOf(demand), leaving: false },
        ...{ startMs: nowMs, untilMs: nowMs + limitMsOf(demand), expectedMs: expectedRunMs(account) },
        graceMs: demand.graceSeconds * 1000,
      };
      const free = new Map(berth.free);
      subtract(free, tenant.held);
      this.fleet.put(
        berth.with(free.set(SLOTS, amountOf(free, SLOTS) - tenant.slots), [...berth.tenants, tenant]),
      );
      this.#charge(tenant, add, nowMs);
    }
  }

  #stop(victim: Job, nowMs: number): void {
    for (const node of new Set(victim.run?.pods.map((pod) => pod.node))) {
      const berth = this.fleet.at(node);
      if (!berth) continue;
      const tenants = berth.tenants.map((tenant) => {
        if (tenant.job !== victim || tenant.leaving) return tenant;
        add(this.edit(tenant.home.queue).stopping, tenant.held);
        return { ...tenant, leaving: true, untilMs: Math.min(tenant.untilMs, nowMs + tenant.graceMs) };
      });
      this.fleet.put(berth.with(berth.free, tenants));
      this.noteChange(node);
    }
  }

  /** Ends those of the node's pods that `hasEnded`. */
  end(node: Node, hasEnded: (tenant: Tenant) => boolean, nowMs: number): void {
    const berth = this.fleet.at(node) as Berth;
    const free = new Map(berth.free);
    for (const tenant of berth.tenants.filter(hasEnded)) {
      giveBack(free, tenant);
      this.#charge(tenant, subtract, nowMs);
      if (tenant.home.array) this.edit(tenant.home.array).running--;
    }
    this.fleet.put(
      berth.with(
        free,
        berth.tenants.filter((tenant) => !hasEnded(tenant)),
      ),
    );
    this.noteChange(node);
  }
}
