import { createFileRegistry, type DescService, fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import * as compiled from "../../../gen/tf_data/legacy_dispatcher_pb.js";
import { file_tf_data_tensor } from "../../../gen/tf_data/tensor_pb.js";

/** Both protocols are `tensorflow.data` on the wire, so the legacy one is compiled under another name. */
const renamed = (text: string): string => text.replaceAll("tensorflow.data.legacy", "tensorflow.data");

const file = toJsonString(FileDescriptorProtoSchema, compiled.file_tf_data_legacy_dispatcher.proto);
const registry = createFileRegistry(
  fromJsonString(FileDescriptorProtoSchema, renamed(file)),
  () => file_tf_data_tensor,
);

function asOnTheWire<Service extends DescService>({ typeName }: Service): Service {
  return registry.getService(renamed(typeName)) as Service;
}

export const LegacyDispatcherService = asOnTheWire(compiled.DispatcherService);
export const LegacyWorkerService = asOnTheWire(compiled.WorkerService);
