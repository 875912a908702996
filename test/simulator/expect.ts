export function expectThat(holds: boolean | undefined, broken: string): void {
  if (!holds) throw new Error(broken);
}
