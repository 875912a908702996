import { fromText } from "@bufbuild/protobuf/txtpb";
import { completeConfig } from "../../domain/coordination/config.js";
import { invalid, Refusal } from "../../domain/refusal.js";
import { type CoordinatorConfig, CoordinatorConfigSchema } from "../../gen/muster/v1/coordination_pb.js";
import { parseDocuments } from "./documents.js";
import { fromGoJson } from "./kubernetes/json-read.js";
import { readText } from "./text.js";

const MAX_CONFIG_LENGTH = 2 ** 18;
const TEXT_FORMAT_NAME = /\.(pbtxt|txtpb|textproto|textpb|prototxt)$/i;
/** Every config has a job, and no YAML or JSON opens one in this way. */
const TEXT_FORMAT_JOB = /^[^#\n]*?\bcoordinated_job_list\s*(\{|<|:\s*[{<])/m;

/** Gives a refusal the place in the file that it concerns. */
function located(read: () => CoordinatorConfig, locate: (field: string) => string): CoordinatorConfig {
  try {
    const config = read();
    completeConfig(config);
    return config;
  } catch (error) {
    throw error instanceof Refusal ? invalid(locate(error.path), error.problem) : error;
  }
}

function parseTextFormat(text: string, name: string): CoordinatorConfig {
  const read = (): CoordinatorConfig => {
    try {
      return fromText(CoordinatorConfigSchema, text);
    } catch (error) {
      throw invalid("", `not valid protobuf text format: ${(error as Error).message}`);
    }
  };
  return located(read, (field) => (field ? `${name}: ${field}` : name));
}

function parseYaml(text: string, name: string): CoordinatorConfig {
  const [document, second] = parseDocuments(text, name);
  if (!document) throw invalid(name, "the file is empty");
  if (second) throw invalid(second.locate(""), "a config is one document, and this is a second");
  return located(() => fromGoJson(CoordinatorConfigSchema, document.tree), document.locate);
}

/** A CoordinationServiceConfig in JSON, YAML or protobuf's text format. */
export function parseConfig(text: string, name: string): CoordinatorConfig {
  if (text.length > MAX_CONFIG_LENGTH)
    throw invalid(name, `a config is limited to ${MAX_CONFIG_LENGTH} characters`);
  if (TEXT_FORMAT_NAME.test(name) || TEXT_FORMAT_JOB.test(text)) return parseTextFormat(text, name);
  try {
    return parseYaml(text, name);
  } catch (error) {
    // Text format may also list its jobs in brackets, as YAML does.
    try {
      return parseTextFormat(text, name);
    } catch {
      throw error;
    }
  }
}

export async function readConfig(path: string): Promise<CoordinatorConfig> {
  const name = path === "-" ? "standard input" : path;
  return parseConfig(await readText(path, name), name);
}
