// Reservations as Cloud TPU's queued resources, and their slices as its nodes.
import { createHash } from "node:crypto";
import { create, fromBinary, type MessageInitShape } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import type { Caller } from "../../../domain/access/caller.js";
import { HIDDEN, seesValuesOf } from "../../../domain/access/secrecy.js";
import type { Reserved } from "../../../domain/reservations/reservation.js";
import {
  NetworkEndpointSchema,
  type Node,
  Node_ApiVersion,
  Node_Health,
  Node_State,
  NodeSchema,
} from "../../../gen/google/cloud/tpu/v2alpha1/node_pb.js";
import {
  QueuedResourceState_StateInitiator as Initiator,
  type QueuedResource,
  QueuedResourceSchema,
  QueuedResourceStateSchema,
  QueuedResourceState_State as State,
} from "../../../gen/google/cloud/tpu/v2alpha1/queued_resource_pb.js";
import {
  ReservationCause,
  type ReservationSpec,
  ReservationState,
} from "../../../gen/muster/v1/reservation_pb.js";
import { configOfType } from "./accelerator-types.js";
import { DOOR, SCRIPT_KEY } from "./creation.js";
import { nameOf, parentName } from "./names.js";

/** The request that would have made a reservation that came through Muster's own API. */
function impliedRequest(spec: ReservationSpec): QueuedResource {
  const { sliceCount, sliceName, startAfterTime: startTime, startByTime: endTime, minDuration } = spec;
  const node = {
    acceleratorType: spec.accelerator,
    runtimeVersion: spec.image,
    labels: spec.labels,
    metadata: spec.startupScript ? { [SCRIPT_KEY]: spec.startupScript } : undefined,
  };
  const naming =
    sliceCount > 1
      ? { multiNodeParams: { nodeCount: sliceCount, nodeIdPrefix: sliceName } }
      : { nodeId: sliceName };
  const interval = { case: "validInterval", value: { startTime, endTime } } as const;
  return create(QueuedResourceSchema, {
    resource: { case: "tpu", value: { nodeSpec: [{ parent: parentName(spec), node, ...naming }] } },
    tier: spec.spot
      ? { case: "spot", value: {} }
      : minDuration && { case: "guaranteed", value: { minDuration } },
    queueingPolicy: startTime || endTime ? { startTimingConstraints: interval } : undefined,
  });
}

/** Metadata is like a job's environment: its values are for the owner and admins. */
function requestOf(caller: Caller, { spec, owner }: Reserved): QueuedResource {
  if (spec.origin?.door !== DOOR) return impliedRequest(spec);
  const request = fromBinary(QueuedResourceSchema, spec.origin.request);
  const [nodeSpec] = request.resource.value?.nodeSpec ?? [];
  if (nodeSpec && !nodeSpec.multiNodeParams) nodeSpec.nodeId = spec.sliceName;
  const metadata = seesValuesOf(caller, owner) ? {} : (nodeSpec?.node?.metadata ?? {});
  for (const key of Object.keys(metadata)) if (key !== SCRIPT_KEY) metadata[key] = HIDDEN;
  return request;
}

function stateOf({ state, end }: Reserved): MessageInitShape<typeof QueuedResourceStateSchema> {
  const stateInitiator = end?.cause === ReservationCause.USER ? Initiator.USER : Initiator.SERVICE;
  switch (state) {
    case ReservationState.PROVISIONING:
    case ReservationState.FAILING:
      return { state: State.PROVISIONING, stateData: { case: "provisioningData", value: {} } };
    case ReservationState.ACTIVE:
    case ReservationState.RESETTING:
      return { state: State.ACTIVE, stateData: { case: "activeData", value: {} } };
    case ReservationState.SUSPENDING:
      return { state: State.SUSPENDING, stateInitiator, stateData: { case: "suspendingData", value: {} } };
    case ReservationState.SUSPENDED:
      return { state: State.SUSPENDED, stateInitiator, stateData: { case: "suspendedData", value: {} } };
    case ReservationState.FAILED: {
      const code = end?.cause === ReservationCause.EXPIRED ? Code.DeadlineExceeded : Code.FailedPrecondition;
      const value = { error: { code, message: end?.message } };
      return { state: State.FAILED, stateData: { case: "failedData", value } };
    }
    case ReservationState.DELETING:
    case ReservationState.DELETED:
      return { state: State.DELETING, stateData: { case: "deletingData", value: {} } };
    default:
      return { state: State.WAITING_FOR_RESOURCES };
  }
}

export function resourceName({ spec }: Reserved): string {
  return nameOf(spec, "queuedResources", spec.name);
}

export function toQueuedResource(caller: Caller, reservation: Reserved): QueuedResource {
  return {
    ...requestOf(caller, reservation),
    name: resourceName(reservation),
    createTime: reservation.createTime,
    state: create(QueuedResourceStateSchema, stateOf(reservation)),
  };
}

const NODE_STATES: Partial<Record<ReservationState, Node_State>> = {
  [ReservationState.PROVISIONING]: Node_State.CREATING,
  [ReservationState.ACTIVE]: Node_State.READY,
  [ReservationState.RESETTING]: Node_State.RESTARTING,
};

export function toNodes(caller: Caller, reservation: Reserved): Node[] {
  const { id, spec, slices, state } = reservation;
  const asked = requestOf(caller, reservation).resource.value?.nodeSpec[0]?.node ?? create(NodeSchema);
  return slices.map(({ name, hosts }) => ({
    ...asked,
    name: nameOf(spec, "nodes", name),
    id: createHash("sha256").update(`${id}/${name}`).digest().readBigUInt64BE() >> 1n,
    state: NODE_STATES[state] ?? Node_State.DELETING,
    health: state === ReservationState.ACTIVE ? Node_Health.HEALTHY : Node_Health.HEALTH_UNSPECIFIED,
    healthDescription:
      reservation.end?.message ??
      hosts
        .flatMap(({ node, problem }) => (problem ? `${SCRIPT_KEY} on ${node}: ${problem}` : []))
        .join("; "),
    acceleratorType: spec.accelerator,
    acceleratorConfig: asked.acceleratorConfig ?? configOfType(spec.accelerator),
    createTime: reservation.grantTime,
    networkEndpoints: hosts.map(({ address }) => create(NetworkEndpointSchema, { ipAddress: address })),
    apiVersion: Node_ApiVersion.V2_ALPHA1,
    queuedResource: resourceName(reservation),
    multisliceNode: slices.length > 1,
  }));
}
