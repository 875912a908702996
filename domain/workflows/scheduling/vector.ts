import { amountOf, CPU, GPU, MEMORY, type Resources } from "../../capacity/resources.js";

/** The commonest resources as plain numbers, with which most misfits are ruled out cheaply. */
export interface Vector {
  readonly cpu: number;
  readonly memory: number;
  readonly gpus: number;
}

export const NOTHING: Vector = { cpu: -1, memory: -1, gpus: -1 };
export const UNBOUNDED: Vector = { cpu: Infinity, memory: Infinity, gpus: Infinity };

/** A negative amount counts as 0, since it keeps out only the pods that ask for some. */
export function vectorOf(resources: Resources): Vector {
  const read = (name: string): number => Math.max(0, Number(amountOf(resources, name)));
  return { cpu: read(CPU), memory: read(MEMORY), gpus: read(GPU) };
}

/** False only if `fitsIn` would be. */
export function mayFit(wanted: Vector, offered: Vector): boolean {
  return wanted.cpu <= offered.cpu && wanted.gpus <= offered.gpus && wanted.memory <= offered.memory;
}

export function most(a: Vector, b: Vector): Vector {
  if (mayFit(b, a)) return a;
  return {
    cpu: Math.max(a.cpu, b.cpu),
    memory: Math.max(a.memory, b.memory),
    gpus: Math.max(a.gpus, b.gpus),
  };
}

export function least(a: Vector, b: Vector): Vector {
  if (mayFit(a, b)) return a;
  return {
    cpu: Math.min(a.cpu, b.cpu),
    memory: Math.min(a.memory, b.memory),
    gpus: Math.min(a.gpus, b.gpus),
  };
}
