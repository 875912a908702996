import { create, toBinary } from "@bufbuild/protobuf";
import { invalid, quoted } from "../../../domain/refusal.js";
import type { Creation } from "../../../domain/reservations/create.js";
import type { Node } from "../../../gen/google/cloud/tpu/v2alpha1/node_pb.js";
import {
  type QueuedResource,
  type QueuedResource_Tpu_NodeSpec,
  QueuedResourceSchema,
} from "../../../gen/google/cloud/tpu/v2alpha1/queued_resource_pb.js";
import type { CreateQueuedResourceRequest } from "../../../gen/google/cloud/tpu/v2alpha1/tpu_pb.js";
import { ReservationSpecSchema } from "../../../gen/muster/v1/reservation_pb.js";
import { typeOfConfig } from "./accelerator-types.js";
import { parseParent } from "./names.js";

export const DOOR = "cloud-tpu";
export const SCRIPT_KEY = "startup-script";
const MAX_RESOURCE_BYTES = 256 * 1024;
const SPEC = "queued_resource.tpu.node_spec[0]";
const NODE = `${SPEC}.node`;

function onlyNodeSpec({ resource }: QueuedResource, parent: string): QueuedResource_Tpu_NodeSpec {
  const specs = resource.value?.nodeSpec ?? [];
  const [spec] = specs;
  if (!spec || specs.length > 1) {
    const problem = `has ${specs.length} entries, and needs one; for several nodes, use multi_node_params`;
    throw invalid("queued_resource.tpu.node_spec", problem);
  }
  if (spec.parent !== parent)
    throw invalid(`${SPEC}.parent`, `${quoted(spec.parent)} is not the request's parent, ${quoted(parent)}`);
  return spec;
}

function namingOf({ nodeId, multiNodeParams: several }: QueuedResource_Tpu_NodeSpec) {
  if (!several) return { sliceCount: 1, sliceName: nodeId };
  if (nodeId !== "")
    throw invalid(
      `${SPEC}.node_id`,
      `${quoted(nodeId)} cannot be given with multi_node_params; use node_id_prefix`,
    );
  if (several.nodeCount < 2)
    throw invalid(
      `${SPEC}.multi_node_params.node_count`,
      `${several.nodeCount} is too few: it must be more than 1`,
    );
  return { sliceCount: several.nodeCount, sliceName: several.nodeIdPrefix };
}

function acceleratorOf({ acceleratorType: given, acceleratorConfig: config }: Node): string {
  const implied = config && typeOfConfig(config, `${NODE}.accelerator_config`);
  if (given && implied && given !== implied)
    throw invalid(
      `${NODE}.accelerator_type`,
      `${quoted(given)} is not what accelerator_config describes, ${implied}`,
    );
  const type = implied ?? given;
  if (type === "")
    throw invalid(`${NODE}.accelerator_type`, "is required, unless accelerator_config is given");
  return type;
}

function tierOf({ tier }: QueuedResource, { schedulingConfig: config }: Node) {
  const flag = config?.spot ? "spot" : config?.preemptible ? "preemptible" : undefined;
  if (tier.case !== "guaranteed") return { spot: tier.case !== undefined || flag !== undefined };
  if (flag) throw invalid(`${NODE}.scheduling_config.${flag}`, "cannot be true for a guaranteed request");
  return { minDuration: tier.value.minDuration };
}

function scriptOf({ metadata }: Node): string {
  const url = metadata[`${SCRIPT_KEY}-url`];
  if (url === undefined) return metadata[SCRIPT_KEY] ?? "";
  throw invalid(
    `${NODE}.metadata.${SCRIPT_KEY}-url`,
    `Muster does not fetch ${quoted(url)}; send the text as ${SCRIPT_KEY}`,
  );
}

function timingOf({ queueingPolicy }: QueuedResource) {
  const policy = queueingPolicy?.startTimingConstraints;
  switch (policy?.case) {
    case "validAfterDuration":
      return { startAfter: policy.value };
    case "validUntilDuration":
      return { startWithin: policy.value };
    case "validAfterTime":
      return { startAfterTime: policy.value };
    case "validUntilTime":
      return { startByTime: policy.value };
    case "validInterval":
      return { startAfterTime: policy.value.startTime, startByTime: policy.value.endTime };
    default:
      return {};
  }
}

function originOf(resource: QueuedResource): { door: string; request: Uint8Array } {
  const request = toBinary(QueuedResourceSchema, resource);
  if (request.length > MAX_RESOURCE_BYTES)
    throw invalid("queued_resource", `is ${request.length} bytes long; the limit is ${MAX_RESOURCE_BYTES}`);
  return { door: DOOR, request };
}

export function creationOf({
  parent,
  queuedResourceId,
  queuedResource,
}: CreateQueuedResourceRequest): Creation {
  const home = parseParent(parent, "parent");
  if (home.cluster === "-") throw invalid("parent", `${quoted(parent)} names no one location`);
  if (!queuedResource) throw invalid("queued_resource", "is required");
  const nodeSpec = onlyNodeSpec(queuedResource, parent);
  const { node } = nodeSpec;
  if (!node) throw invalid(NODE, "is required");
  if (node.runtimeVersion === "") throw invalid(`${NODE}.runtime_version`, "is required");
  const { startAfter, startWithin, ...times } = timingOf(queuedResource);
  const spec = create(ReservationSpecSchema, {
    ...home,
    ...namingOf(nodeSpec),
    ...tierOf(queuedResource, node),
    ...times,
    name: queuedResourceId,
    accelerator: acceleratorOf(node),
    startupScript: scriptOf(node),
    image: node.runtimeVersion,
    labels: node.labels,
    origin: originOf(queuedResource),
  });
  return { spec, startAfter, startWithin };
}

/** Where each field of the creation came from. */
export function pathsIn({ queuedResource }: CreateQueuedResourceRequest): Record<string, string> {
  const isMulti = queuedResource?.resource.value?.nodeSpec[0]?.multiNodeParams !== undefined;
  const isInterval = queuedResource?.queueingPolicy?.startTimingConstraints.case === "validInterval";
  const policy = "queued_resource.queueing_policy";
  return {
    "spec.name": "queued_resource_id",
    "spec.project": "parent",
    "spec.cluster": "parent",
    "spec.queue": "parent",
    "spec.accelerator": `${NODE}.accelerator_type`,
    "spec.sliceName": isMulti ? `${SPEC}.multi_node_params.node_id_prefix` : `${SPEC}.node_id`,
    "spec.sliceCount": `${SPEC}.multi_node_params.node_count`,
    "spec.minDuration": "queued_resource.guaranteed.min_duration",
    "spec.startAfterTime": `${policy}.${isInterval ? "valid_interval.start_time" : "valid_after_time"}`,
    "spec.startByTime": `${policy}.${isInterval ? "valid_interval.end_time" : "valid_until_time"}`,
    startAfter: `${policy}.valid_after_duration`,
    startWithin: `${policy}.valid_until_duration`,
    "spec.startupScript": `${NODE}.metadata.${SCRIPT_KEY}`,
    "spec.image": `${NODE}.runtime_version`,
    "spec.labels": `${NODE}.labels`,
  };
}
