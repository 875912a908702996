import {
  clone,
  createMutableRegistry,
  type DescFile,
  type DescService,
  type MessageInitShape,
  type Registry,
  toBinary,
} from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";
import {
  ServerReflection,
  type ServerReflectionRequest,
  type ServerReflectionResponseSchema,
} from "../../../gen/grpc/reflection/v1/reflection_pb.js";
import { ServerReflection as AlphaReflection } from "../../../gen/grpc/reflection/v1alpha/reflection_pb.js";
import { type Door, service } from "../door.js";

type Response = MessageInitShape<typeof ServerReflectionResponseSchema>;
type Answer = Response["messageResponse"];

interface Catalog {
  readonly services: readonly DescService[];
  readonly files: readonly DescFile[];
  readonly registry: Registry;
}

export function reflectionDoor(doors: readonly Door[]): Door {
  const served = doors.flatMap((door) => door.services ?? []).map(({ descriptor }) => descriptor);
  const services = [...served, ServerReflection, AlphaReflection];
  const files = withImports(services.map(({ file }) => file));
  const catalog = { services, files, registry: createMutableRegistry(...files) };
  const access = { serverReflectionInfo: "user-or-agent" } as const;
  const handlers = {
    async *serverReflectionInfo(requests: AsyncIterable<ServerReflectionRequest>): AsyncIterable<Response> {
      for await (const request of requests) {
        yield {
          validHost: request.host,
          originalRequest: request,
          messageResponse: answer(catalog, request),
        };
      }
    },
  };
  return {
    services: [service(ServerReflection, access, handlers), service(AlphaReflection, access, handlers)],
  };
}

/** The files and all that they import, each before its imports. */
export function withImports(roots: readonly DescFile[]): DescFile[] {
  const files = new Set<DescFile>();
  const add = (file: DescFile): void => {
    if (files.has(file)) return;
    file.dependencies.forEach(add);
    files.add(file);
  };
  roots.forEach(add);
  return [...files].reverse();
}

function answer({ services, files, registry }: Catalog, { messageRequest }: ServerReflectionRequest): Answer {
  switch (messageRequest.case) {
    case "listServices":
      return {
        case: "listServicesResponse",
        value: { service: services.map(({ typeName }) => ({ name: typeName })) },
      };
    case "fileByFilename":
      return describe(files.find((file) => file.proto.name === messageRequest.value));
    case "fileContainingSymbol": {
      // The registry holds no methods or fields, so look for their parent.
      const name = messageRequest.value;
      const parent = registry.get(name.slice(0, name.lastIndexOf(".")));
      const members =
        parent?.kind === "service" ? parent.methods : parent?.kind === "message" ? parent.fields : [];
      const isMember = members.some((member) => name.endsWith(`.${member.name}`));
      return describe((isMember ? parent : registry.get(name))?.file);
    }
    case "fileContainingExtension": {
      const extendee = registry.getMessage(messageRequest.value.containingType);
      return describe(
        extendee && registry.getExtensionFor(extendee, messageRequest.value.extensionNumber)?.file,
      );
    }
    case "allExtensionNumbersOfType":
      return extensionsOf(registry, messageRequest.value);
    case undefined:
      return failure(Code.InvalidArgument, "the request asks for nothing");
  }
}

function describe(file: DescFile | undefined): Answer {
  if (!file) return failure(Code.NotFound, "no such file or symbol");
  return { case: "fileDescriptorResponse", value: { fileDescriptorProto: withImports([file]).map(encode) } };
}

function encode(file: DescFile): Uint8Array {
  // Generated code leaves the imports out of the descriptor that it embeds.
  const proto = clone(FileDescriptorProtoSchema, file.proto);
  proto.dependency = file.dependencies.map((dependency) => dependency.proto.name);
  return toBinary(FileDescriptorProtoSchema, proto);
}

function extensionsOf(registry: Registry, baseTypeName: string): Answer {
  if (!registry.getMessage(baseTypeName)) return failure(Code.NotFound, "no such message");
  const extensionNumber = [...registry].flatMap((type) =>
    type.kind === "extension" && type.extendee.typeName === baseTypeName ? [type.number] : [],
  );
  return { case: "allExtensionNumbersResponse", value: { baseTypeName, extensionNumber } };
}

function failure(errorCode: Code, errorMessage: string): Answer {
  return { case: "errorResponse", value: { errorCode, errorMessage } };
}
