import { create } from "@bufbuild/protobuf";
import { invalid, quoted } from "../../../domain/refusal.js";
import { type TpuFamily, tpuTypeNamed, tpuTypeWith } from "../../../domain/reservations/accelerators.js";
import {
  type AcceleratorConfig,
  AcceleratorConfig_Type,
  AcceleratorConfigSchema,
  type AcceleratorType,
  AcceleratorTypeSchema,
} from "../../../gen/google/cloud/tpu/v2alpha1/node_pb.js";
import { NodeState } from "../../../gen/muster/v1/node_service_pb.js";
import { listNodes } from "../../../projections/queries/nodes.js";
import type { Views } from "../../../projections/views.js";
import { nameOf, type Parent } from "./names.js";

const FLAT = ["1x1", "2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16"];
const SOLID = ["2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8", "4x8x8", "8x8x8"];

/** Each family's number, and its usual topologies. */
const FAMILIES: Record<TpuFamily, readonly [AcceleratorConfig_Type, readonly string[]]> = {
  v2: [AcceleratorConfig_Type.V2, FLAT],
  v3: [AcceleratorConfig_Type.V3, FLAT],
  v4: [AcceleratorConfig_Type.V4, SOLID],
  v5p: [AcceleratorConfig_Type.V5P, SOLID],
  v5litepod: [AcceleratorConfig_Type.V5LITE_POD, FLAT],
  v6e: [AcceleratorConfig_Type.V6E, FLAT],
};

function chipsIn(topology: string): number {
  return /^\d+(x\d+){1,2}$/.test(topology)
    ? topology.split("x").reduce((chips, side) => chips * Number(side), 1)
    : 0;
}

/** The name of the type that has this many chips. */
export function typeOfConfig({ type, topology }: AcceleratorConfig, path: string): string {
  const family = (Object.keys(FAMILIES) as TpuFamily[]).find((each) => FAMILIES[each][0] === type);
  if (!family)
    throw invalid(`${path}.type`, `${AcceleratorConfig_Type[type] ?? type} is not a TPU generation`);
  const found = tpuTypeWith(family, chipsIn(topology));
  if (!found)
    throw invalid(
      `${path}.topology`,
      `${quoted(topology)} is not a topology of ${family}, such as ${FAMILIES[family][1][1]}`,
    );
  return found.name;
}

export function configOfType(name: string): AcceleratorConfig | undefined {
  const known = tpuTypeNamed(name);
  if (!known) return undefined;
  const [type, topologies] = FAMILIES[known.family];
  const topology = topologies.find((each) => chipsIn(each) === known.chips);
  return topology === undefined ? undefined : create(AcceleratorConfigSchema, { type, topology });
}

/** Those that the agents of the location offer, by name. */
export function acceleratorTypes(views: Views, { project, cluster }: Parent): AcceleratorType[] {
  const types = new Map<string, string>();
  for (const node of listNodes(views, cluster)) {
    const type = node.spec?.accelerator;
    if (type && [NodeState.READY, NodeState.SILENT].includes(node.state))
      types.set(nameOf({ project, cluster: node.cluster }, "acceleratorTypes", type), type);
  }
  return [...types]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, type]) =>
      create(AcceleratorTypeSchema, { name, type, acceleratorConfigs: [configOfType(type) ?? []].flat() }),
    );
}

/** In any location, also by nodes that have gone. */
export function everOffered(views: Views): Set<string> {
  return new Set(listNodes(views).flatMap(({ spec }) => spec?.accelerator || []));
}
