export interface ClassRule {
  readonly priority: number;
  readonly preemptible: boolean;
}

export const DEFAULT_CLASS = "default";
const ORDINARY: ClassRule = { priority: 1000, preemptible: false };

export function builtInClasses(): Map<string, ClassRule> {
  return new Map([
    [DEFAULT_CLASS, ORDINARY],
    ["preemptible", { priority: 1000, preemptible: true }],
    ["low", { priority: 100, preemptible: true }],
    ["armada-default", ORDINARY],
    ["armada-preemptible", { priority: 1000, preemptible: true }],
  ]);
}

export function classRule(classes: ReadonlyMap<string, ClassRule>, name: string): ClassRule {
  return classes.get(name) ?? ORDINARY;
}
