import type { TfDataEvent, TfDataSplitsIssued } from "../../gen/muster/v1/tf_data_events_pb.js";
import { meetRelay, numberedCall, relayOf, remember } from "./relay-calls.js";
import { type Iteration, known, type Pool } from "./state.js";

export function evolveSplits(pool: Pool, { case: name, value }: TfDataEvent["kind"], retryKey: string): void {
  const named = ({ iterationId }: { iterationId: bigint }) => known(pool.iterations.get(Number(iterationId)));
  switch (name) {
    case "tfDataSplitsIssued":
      issue(pool, named(value), value);
      break;
    case "tfDataSplitIssued": {
      const [iteration, index] = [named(value), Number(value.index)];
      moveOn(iteration, value.provider, Number(value.repetition), index + 1);
      // The key ends with the id of a relay's call, which may be sent again after an upgrade.
      const sent = numberedCall(retryKey.slice(retryKey.lastIndexOf("/") + 1));
      if (sent)
        remember(relayOf(iteration, sent.relay) ?? meetRelay(iteration, sent.relay), sent.call, index);
      break;
    }
    case "tfDataSplitsExhausted":
      moveOn(named(value), value.provider, Number(value.repetition) + 1, 0);
      break;
    case "tfDataSplitsSettled": {
      const iteration = named(value);
      for (const { provider, number, repetition, index, count } of iteration.unsettled.splice(0)) {
        if (number > value.sentThrough)
          known(iteration.providers[provider]).spare.push({ repetition, index, count });
      }
      break;
    }
  }
}

function moveOn({ providers }: Iteration, provider: number, repetition: number, position: number): void {
  Object.assign(known(providers[provider]), { repetition, position });
}

function issue({ ids }: Pool, iteration: Iteration, run: TfDataSplitsIssued): void {
  const { provider, count } = run;
  const [repetition, index, sentThrough] = [
    Number(run.repetition),
    Number(run.index),
    Number(run.sentThrough),
  ];
  if (run.again) {
    const state = known(iteration.providers[provider]);
    state.spare = state.spare.flatMap((spare) => {
      if (spare.repetition !== repetition || spare.index !== index) return spare;
      return spare.count > count ? { repetition, index: index + count, count: spare.count - count } : [];
    });
  } else {
    moveOn(iteration, provider, repetition, index + count);
  }
  for (const name of run.newRelays) meetRelay(iteration, name);
  for (let offset = 0; offset < count && run.relays.length > 0; offset++) {
    const relay = known(iteration.relays[known(run.relays[offset] ?? run.relays.at(-1))]);
    const step = Number(run.callSteps[offset] ?? run.callSteps.at(-1));
    remember(relay, (relay.calls.at(-1) ?? 0) + step, index + offset);
  }
  if (run.relays.length > 0) return;
  iteration.unsettled = iteration.unsettled.filter(({ number }) => number > sentThrough);
  iteration.unsettled.push({ provider, repetition, index, count, number: ++ids.lastRun, term: ids.term });
}
