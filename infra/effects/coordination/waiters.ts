import {
  type Answer,
  supersededAnswer,
  type Wait,
  type Waking,
} from "../../../domain/coordination/answers.js";

export interface Waiter extends Wait {
  readonly requestId: string;
  readonly isRegistration: boolean;
  /** With no answer, the call is to be decided again. */
  wake(answer: Answer | undefined): void;
}

/** The calls that wait on one coordinator. */
export class Waiters {
  /** By topic, and then by task or, for a call that names none, by itself. */
  readonly #topics = new Map<string, Map<number | Waiter, Waiter[]>>();

  add(waiter: Waiter): void {
    const topic = this.#topics.get(waiter.topic) ?? new Map<number | Waiter, Waiter[]>();
    this.#topics.set(waiter.topic, topic);
    const key = waiter.task ?? waiter;
    const earlier = topic.get(key) ?? [];
    // One call can come over a broken stream and over its successor, in either order.
    const isCopy = earlier[0]?.requestId === waiter.requestId;
    topic.set(key, isCopy ? [...earlier, waiter] : [waiter]);
    if (!isCopy) for (const { wake } of earlier) wake(supersededAnswer(waiter.isRegistration));
  }

  remove(waiter: Waiter): void {
    const topic = this.#topics.get(waiter.topic);
    const key = waiter.task ?? waiter;
    const rest = topic?.get(key)?.filter((other) => other !== waiter) ?? [];
    if (rest.length > 0) topic?.set(key, rest);
    else topic?.delete(key);
    if (topic?.size === 0) this.#topics.delete(waiter.topic);
  }

  wake({ topic: name, tasks, answer }: Waking): void {
    const topic = this.#topics.get(name);
    if (!topic) return;
    for (const key of tasks ?? [...topic.keys()]) {
      for (const { wake } of topic.get(key) ?? []) wake(answer);
      topic.delete(key);
    }
    if (topic.size === 0) this.#topics.delete(name);
  }

  decideAllAgain(): void {
    for (const topic of [...this.#topics.keys()]) this.wake({ topic });
  }
}
