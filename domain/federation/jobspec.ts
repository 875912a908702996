export const SLOT = "slot";
/** Of those that are siblings, one is enough. */
export const XOR_SLOT = "xor_slot";
export const NODE = "node";
export const CORE = "core";

/** A test of the vertices that a subsystem attaches to a resource. One of them must pass. */
export interface Requirement {
  readonly subsystem: string;
  /** Without it, any vertex passes. */
  readonly field?: string;
  readonly match?: string;
  /** Inclusive versions. */
  readonly min?: string;
  readonly max?: string;
}

/** `count` resources of a type, each holding all of `children`. A slot multiplies its children. */
export interface Request {
  readonly type: string;
  readonly count: number;
  readonly unit?: string;
  /** What a task calls it. */
  readonly label?: string;
  /** Given, or inherited from a slot around it. */
  readonly exclusive?: boolean;
  readonly requires: readonly Requirement[];
  readonly children: readonly Request[];
}

export interface Task {
  readonly command: readonly string[];
  /** The label of the slots that it runs in. */
  readonly slot?: string;
  /** With none of these, the command runs once in each slot, and on each node. */
  readonly perSlot?: number;
  readonly perResource?: { readonly type: string; readonly count: number };
  readonly total?: number;
  readonly directory: string;
  readonly environment: Readonly<Record<string, string>>;
  /** 0 is no limit. */
  readonly seconds: number;
}

export type Value = number | string | boolean;

/** A jobspec of either form. */
export interface Jobspec {
  readonly name: string;
  readonly queue: string;
  readonly resources: readonly Request[];
  readonly tasks: readonly Task[];
  /** The paths of what it gives that only a site's scheduler can honour, such as dependencies. */
  readonly forSites?: readonly string[];
  /** For selection expressions. */
  readonly parameters: ReadonlyMap<string, Value>;
}

/** How many resources of the type the requests ask for in all. */
export function totalOf(requests: readonly Request[], type: string): number {
  return requests.reduce(
    (sum, each) => sum + each.count * ((each.type === type ? 1 : 0) + totalOf(each.children, type)),
    0,
  );
}

/** Each way to choose one of every group of `xor_slot`s, as an ordinary slot. There may be very many. */
export function* alternativesOf(requests: readonly Request[]): Generator<Request[]> {
  const choices = requests.filter(({ type }) => type === XOR_SLOT);
  const [first, ...rest] = requests;
  if (choices.length > 0) {
    const others = requests.filter(({ type }) => type !== XOR_SLOT);
    for (const choice of choices) yield* alternativesOf([...others, { ...choice, type: SLOT }]);
  } else if (!first) yield [];
  else {
    for (const children of alternativesOf(first.children)) {
      for (const others of alternativesOf(rest)) yield [{ ...first, children }, ...others];
    }
  }
}
