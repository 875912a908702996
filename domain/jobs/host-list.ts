// Slurm's way of writing many node names, such as `gpu[08-10,12],login`.
import { invalid, quoted } from "../refusal.js";

const MAX_HOSTS = 65_536;
const PART = /(?:[^\s,[\]]|\[[^[\]]*\])+/g;

export function expandHosts(list: string): string[] {
  const refuse = (why: string): never => {
    throw invalid("", `${quoted(list)} is not a list of hosts, such as gpu[08-10,12],login: ${why}`);
  };
  const requireFew = (count: number): void => {
    if (count > MAX_HOSTS) refuse(`it names more than ${MAX_HOSTS}`);
  };
  function numbersIn(ranges: string): string[] {
    const numbers: string[] = [];
    for (const range of ranges.split(",")) {
      const [, first = "", last = first] =
        /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(range) ?? refuse(`${quoted(range)} is not a range`);
      if (Number(last) < Number(first)) refuse(`${range} does not count upwards`);
      requireFew(numbers.length + Number(last) - Number(first) + 1);
      for (let each = Number(first); each <= Number(last); each++)
        numbers.push(String(each).padStart(first.length, "0"));
    }
    return numbers;
  }
  if (/[[\]]/.test(list.replace(/\[[^[\]]*\]/g, ""))) refuse("its brackets do not match");
  const hosts: string[] = [];
  for (const part of list.match(PART) ?? []) {
    let names = [""];
    for (const [index, piece] of part.split(/[[\]]/).entries()) {
      const endings = index % 2 === 0 ? [piece] : numbersIn(piece);
      requireFew(hosts.length + names.length * endings.length);
      names = names.flatMap((name) => endings.map((ending) => name + ending));
    }
    for (const name of names) hosts.push(name);
  }
  return hosts;
}

/** Numerals with each run of consecutive ones joined, such as `08-10,12`. */
export function foldNumerals(numerals: readonly string[]): string {
  const runs: { first: string; last: string }[] = [];
  for (const numeral of numerals) {
    const run = runs.at(-1);
    if (run && numeral === String(Number(run.last) + 1).padStart(run.first.length, "0")) run.last = numeral;
    else runs.push({ first: numeral, last: numeral });
  }
  return runs.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join();
}

/** Keeps the order, since a node's place in the list is its SLURM_NODEID. */
export function foldHosts(hosts: readonly string[]): string {
  const groups: { stem: string; numerals: string[] }[] = [];
  for (const host of hosts) {
    const [, stem = host, numeral] = /^(.*?)(\d{1,15})$/.exec(host) ?? [];
    const group = groups.at(-1);
    if (numeral && group?.stem === stem && group.numerals.length > 0) group.numerals.push(numeral);
    else groups.push({ stem, numerals: numeral ? [numeral] : [] });
  }
  return groups
    .map(
      ({ stem, numerals }) => stem + (numerals.length > 1 ? `[${foldNumerals(numerals)}]` : numerals.join()),
    )
    .join();
}

const padded = (name: string): string => name.replace(/\d+/g, (digits) => digits.padStart(20, "0"));

/** `n2` comes before `n10`, in any locale. */
export function compareHosts(a: string, b: string): number {
  return Number(padded(a) > padded(b)) - Number(padded(a) < padded(b));
}
