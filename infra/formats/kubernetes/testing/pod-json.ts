import { PodSpecSchema } from "../../../../gen/k8s.io/core/pod_pb.js";
import { fromGoJson } from "../json-read.js";
import { parseJsonTree } from "../tree.js";

export const readPodSpec = (json: unknown) =>
  fromGoJson(PodSpecSchema, parseJsonTree(JSON.stringify(json)), "pod");
