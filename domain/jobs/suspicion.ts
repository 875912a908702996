// Tells a device or node that fails every job from a program that fails everywhere, by how alike jobs fare.
import { Cause, type PodExit } from "../../gen/muster/v1/run_pb.js";
import { clearRecord, WHOLE_NODE } from "../capacity/devices.js";
import { type Node, nodeKey } from "../capacity/state.js";
import { joinHeapIfReady, leaveHeap } from "./ready-heaps.js";
import { type Family, type Job, type Jobs, type RunPod, type Site, spentOf } from "./state.js";

/** A run that fails later than this has shown that its device works. */
const QUICK_MS = 300_000;
/** A family that is failing in more sites than this has a fault of its own. */
const MAX_FAILING_SITES = 64;
const MAX_LAST_CHANCES = 100;
const LEAST_WITNESSES = 3;
/** The chance, over all of a family's runs, that its own failures look like a bad site. */
const MAX_CHANCE = 1e-4;

export function familyOf({ set, shape }: Job): Family {
  set.families ??= new Map();
  let family = set.families.get(shape.key);
  if (!family) {
    const sets = { failing: new Set<Site>(), deferred: new Set<Job>() };
    family = { sites: new Map(), ...sets, successes: 0, ownFailures: 0, heldDevices: 0 };
    set.families.set(shape.key, family);
  }
  return family;
}

const NO_STREAK = { era: -1, failures: 0, longestMs: 0, selfWitnesses: 0, siblingWitnesses: 0 };

function sitesOf({ sites }: Family, { node, devices }: Pick<RunPod, "node" | "devices">): Site[] {
  return (devices ?? [WHOLE_NODE]).map((device) => {
    const key = `${nodeKey(node)}\0${device}`;
    const site = sites.get(key) ?? { node, device, held: 0, successes: 0, allFailures: 0, ...NO_STREAK };
    sites.set(key, site);
    // A node that left and came back is another object, with a clean record.
    if (site.node !== node) Object.assign(site, NO_STREAK, { node });
    return site;
  });
}

/** Anyone's success in a site ends every family's streak there. */
function isStreakOn({ node, device, era }: Site): boolean {
  return node.records?.get(device)?.era === era;
}

function failedIn(site: Site, { id }: Job): boolean {
  return isStreakOn(site) && site.retried?.has(id) === true;
}

export function noteHeld(family: Family, pod: RunPod, change: 1 | -1): void {
  if (!pod.devices) return;
  family.heldDevices += change * pod.devices.length;
  for (const site of sitesOf(family, pod)) site.held += change;
}

function noteSuccess(family: Family, job: Job, pod: RunPod): void {
  // A program that fails until it has made its cache succeeds on every retry, wherever that runs.
  if (!job.failedOn) family.successes++;
  for (const site of sitesOf(family, pod)) {
    if (site.successes++ === 0) family.ownFailures += site.allFailures;
    clearRecord(pod.node, site.device);
  }
  for (const site of family.failing) {
    if (!isStreakOn(site)) {
      family.failing.delete(site);
      site.retried = site.lastChances = undefined;
      continue;
    }
    if (site.retried?.delete(job.id)) site.selfWitnesses++;
    // Bad settings come in runs, so only a success from further down the sweep says anything about the site.
    const later = site.lastChances?.filter((sequence) => sequence > job.sequence) ?? [];
    site.siblingWitnesses += (site.lastChances?.length ?? 0) - later.length;
    site.lastChances = later;
  }
}

function noteQuickFailure(family: Family, job: Job, pod: RunPod, ranMs: number): void {
  const { node } = pod;
  node.records ??= new Map();
  for (const site of sitesOf(family, pod)) {
    const record = node.records.get(site.device) ?? { failures: 0, era: 0 };
    node.records.set(site.device, record);
    record.failures++;
    site.allFailures++;
    if (site.successes > 0) family.ownFailures++;
    if (!family.failing.has(site) && family.failing.size >= MAX_FAILING_SITES) continue;
    if (!isStreakOn(site))
      Object.assign(site, NO_STREAK, { era: record.era, retried: new Set(), lastChances: [] });
    family.failing.add(site);
    site.failures++;
    site.longestMs = Math.max(site.longestMs, ranMs);
    if (spentOf(job, "failures") < job.shape.retries) site.retried?.add(job.id);
    else if (spentOf(job, "failures") === 0 && (site.lastChances?.length ?? 0) < MAX_LAST_CHANCES)
      site.lastChances?.push(job.sequence);
  }
}

export function noteExit(jobs: Jobs, job: Job, pod: RunPod, exit: PodExit | undefined, nowMs: number): void {
  const { run } = job;
  if (!run) return;
  const { family } = run;
  const ranMs = nowMs - pod.startMs;
  noteHeld(family, pod, -1);
  // A rank also fails when another does, so a gang's failures say nothing about its sites.
  const mayBlame = run.worldSize === 1 && !run.stopping && !run.cutShort && ranMs < QUICK_MS;
  if (!exit || exit.cause === Cause.UNSPECIFIED) noteSuccess(family, job, pod);
  else if (exit.cause === Cause.EXIT_CODE && mayBlame) noteQuickFailure(family, job, pod, ranMs);
  if (!pod.devices) return;
  for (const each of jobs.deferring) {
    const freed = sitesOf(each, pod);
    // Two, so that the family can spread over devices that others give up.
    resume(jobs, each, 2, (deferred) => !freed.every((site) => failedIn(site, deferred)));
  }
  if (family.heldDevices === 0) resume(jobs, family, 1);
}

/** The sites in which the family fails too often for chance, and its jobs succeed elsewhere. */
export function suspectsOf(family: Family): Site[] {
  const suspects: Site[] = [];
  for (const site of family.failing) {
    const isProven = site.successes > 0;
    // Where the family has worked before, a run of failures may be a run of bad settings.
    const witnesses = site.selfWitnesses + (isProven ? 0 : site.siblingWitnesses);
    if (witnesses < LEAST_WITNESSES || family.successes === 0 || !isStreakOn(site)) continue;
    const failures = family.ownFailures - (isProven ? site.failures : 0);
    const runs = family.successes + failures;
    if (((failures + 1) / (runs + 2)) ** witnesses * (runs + witnesses) < MAX_CHANCE) suspects.push(site);
  }
  return suspects;
}

/** Whether the job would spend a retry on a device where it has just failed, while its like run on others. */
export function shouldDefer(job: Job, node: Node, devices: readonly string[]): boolean {
  const family =
    spentOf(job, "failures") > 0 && !job.kept?.nodes.length && job.set.families?.get(job.shape.key);
  if (!family) return false;
  const failed = [...family.failing].filter((site) => failedIn(site, job));
  return (
    failed.some((site) => site.node === node && devices.includes(site.device)) &&
    family.heldDevices > failed.reduce((sum, { held }) => sum + held, 0)
  );
}

export function defer(jobs: Jobs, job: Job): void {
  const family = familyOf(job);
  leaveHeap(job);
  job.kept = undefined;
  job.isDeferred = true;
  family.deferred.add(job);
  jobs.deferring.add(family);
}

function undefer(jobs: Jobs, family: Family, job: Job): void {
  job.isDeferred = false;
  family.deferred.delete(job);
  if (family.deferred.size === 0) jobs.deferring.delete(family);
}

/** Lets up to `count` deferred jobs try again. */
export function resume(jobs: Jobs, family: Family, count: number, may = (_: Job): boolean => true): void {
  let left = count;
  for (const job of family.deferred) {
    if (left === 0) return;
    if (!may(job)) continue;
    left--;
    undefer(jobs, family, job);
    joinHeapIfReady(job);
  }
}

/** Call before the job ends or changes its shape. While any are deferred, another of the family is on its way. */
export function leaveFamily(jobs: Jobs, job: Job): void {
  const { set, shape } = job;
  const family = set.families?.get(shape.key);
  if (!family) return;
  if (job.isDeferred) undefer(jobs, family, job);
  for (const site of family.failing) site.retried?.delete(job.id);
  if (family.heldDevices === 0) resume(jobs, family, 1);
  if (shape.users === 1) set.families?.delete(shape.key);
}

/** Gives back the retries that a bad site cost, and lets the jobs that kept away from it go on. */
export function excuse(jobs: Jobs, jobIds: readonly string[]): void {
  for (const id of jobIds) {
    const job = jobs.byId.get(id);
    if (job?.spent?.failures) job.spent.failures--;
  }
  for (const family of jobs.deferring) resume(jobs, family, Number.POSITIVE_INFINITY);
}
