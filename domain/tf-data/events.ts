import type { MessageInitShape } from "@bufbuild/protobuf";
import type { TfDataEventSchema } from "../../gen/muster/v1/tf_data_events_pb.js";
import type { Draft } from "../decision.js";
import type { PoolName } from "./state.js";

type Kind = NonNullable<MessageInitShape<typeof TfDataEventSchema>["kind"]>;

export function tfDataEvent<Case extends NonNullable<Kind["case"]>>(
  { legacy, owner }: PoolName,
  name: Case,
  value: Extract<Kind, { case: Case }>["value"],
): Draft {
  return { area: { case: "tfData", value: { legacy, owner, kind: { case: name, value } as Kind } } };
}
