import { create } from "@bufbuild/protobuf";
import { type Notify, NotifySchema } from "../../gen/muster/v1/spec_pb.js";
import { collectList, refuse } from "../support/options/parsers.js";

const MOMENTS = ["start", "end", "fail"];

export function parseNotify(text: string, earlier?: Notify): Notify {
  const moments = collectList(text.toLowerCase());
  if (moments.length === 0 || moments.some((moment) => !MOMENTS.includes(moment)))
    refuse("write any of start, end and fail, such as end,fail");
  const has = (moment: "start" | "end" | "fail"): boolean => moments.includes(moment) || !!earlier?.[moment];
  return create(NotifySchema, { start: has("start"), end: has("end"), fail: has("fail") });
}
