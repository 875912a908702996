import { setTimeout as sleep } from "node:timers/promises";
import type { KubernetesListObject, KubernetesObject } from "@kubernetes/client-node";
import type { Logger } from "../../support/logger.js";
import { messageOf } from "../executor.js";
import type { Api } from "./api.js";

const PAGE_SIZE = 500;
const WATCH_SECONDS = 300;
/** How long after the server should have ended a watch its connection counts as dead. */
const OVERDUE_SECONDS = 30;
const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 5_000;

export interface Mirror<T> {
  changed(object: T): void;
  /** `last` is unknown if it went while nothing watched. */
  deleted(key: string, last?: T): void;
  /** Every object has been told of anew. */
  listed?(): void;
}

export function keyOf({ metadata }: KubernetesObject): string {
  return `${metadata?.namespace ?? ""}/${metadata?.name}`;
}

/**
 * Lists a collection, watches it, and lists it again after any break. The client's informer stops at its first
 * error, and keeps every object whole.
 */
export class Reflector<T extends KubernetesObject> {
  #keys = new Set<string>();
  #version = "";

  constructor(
    private readonly api: Api,
    private readonly collection: { readonly path: string; readonly labelSelector?: string },
    private readonly mirror: Mirror<T>,
    private readonly logger: Logger,
  ) {}

  /** Resolves after the first list, and rejects if that fails. */
  async start(): Promise<void> {
    await this.#list();
    void this.#follow();
  }

  async #follow(): Promise<void> {
    const { signal } = this.api;
    let pauseMs = FIRST_PAUSE_MS;
    while (!signal.aborted) {
      try {
        if (!this.#version) await this.#list();
        await this.#watch();
        pauseMs = FIRST_PAUSE_MS;
      } catch (error) {
        if (signal.aborted) return;
        this.logger.warn(
          { path: this.collection.path, problem: messageOf(error) },
          "a watch broke; listing again",
        );
        this.#version = "";
        pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
      }
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  async #list(): Promise<void> {
    const { path, labelSelector = "" } = this.collection;
    const before = this.#keys;
    const now = new Set<string>();
    let metadata: { continue?: string; resourceVersion?: string } = {};
    do {
      const query = new URLSearchParams({
        labelSelector,
        limit: `${PAGE_SIZE}`,
        continue: metadata.continue ?? "",
      });
      const page = await this.api.call<KubernetesListObject<T>>("GET", `${path}?${query}`);
      for (const object of page.items) {
        now.add(keyOf(object));
        before.add(keyOf(object));
        this.mirror.changed(object);
      }
      metadata = page.metadata ?? {};
    } while (metadata.continue);
    this.#keys = now;
    this.#version = metadata.resourceVersion ?? "";
    for (const key of before) if (!now.has(key)) this.mirror.deleted(key);
    this.mirror.listed?.();
  }

  async #watch(): Promise<void> {
    const { path, labelSelector } = this.collection;
    const { signal, watcher } = this.api;
    const query = {
      labelSelector,
      resourceVersion: this.#version,
      allowWatchBookmarks: true,
      timeoutSeconds: WATCH_SECONDS,
    };
    let end = (_error?: unknown): void => {};
    const ended = new Promise<unknown>((resolve) => {
      end = resolve;
    });
    let over = false;
    const onEvent = (type: string, object: T & { message?: string }): void => {
      if (type === "ERROR") end(new Error(object.message));
      else if (!over) this.#apply(type, object);
    };
    const call = watcher.watch(path, query, onEvent, end).catch(end);
    const overdue = setTimeout(end, 1000 * (WATCH_SECONDS + OVERDUE_SECONDS), new Error("it fell silent"));
    signal.addEventListener("abort", end);
    const error = signal.aborted || (await ended);
    over = true;
    clearTimeout(overdue);
    signal.removeEventListener("abort", end);
    void call.then((controller) => controller?.abort());
    if (error) throw error;
  }

  #apply(type: string, object: T): void {
    this.#version = object.metadata?.resourceVersion ?? "";
    if (type === "DELETED") {
      this.#keys.delete(keyOf(object));
      this.mirror.deleted(keyOf(object), object);
    } else if (type !== "BOOKMARK") {
      this.#keys.add(keyOf(object));
      this.mirror.changed(object);
    }
  }
}
