import { create } from "@bufbuild/protobuf";
import { type Toleration, TolerationSchema } from "../../gen/muster/v1/spec_pb.js";
import { refuse } from "../support/options/parsers.js";

const EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/** Reads a taint as `kubectl taint` writes it. A value or an effect that is left out matches any. */
export function collectToleration(text: string, earlier: Toleration[] = []): Toleration[] {
  const [, key, value, given] = /^([\w./-]+)(?:=([\w.-]*))?(?::(\w+))?$/.exec(text) ?? [];
  if (!key) refuse("write it as KEY, KEY=VALUE or KEY=VALUE:EFFECT");
  const effect = EFFECTS.find((each) => each.toLowerCase() === given?.toLowerCase());
  if (given && !effect) refuse(`the effect is one of ${EFFECTS.join(", ")}`);
  return [...earlier, create(TolerationSchema, { key, value, anyValue: value === undefined, effect })];
}
