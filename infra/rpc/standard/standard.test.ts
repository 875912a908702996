import { create, createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, createClient } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";
import { expect, test } from "vitest";
import {
  Health,
  HealthCheckResponse_ServingStatus as Status,
} from "../../../gen/grpc/health/v1/health_pb.js";
import {
  ServerReflection,
  ServerReflectionRequestSchema,
} from "../../../gen/grpc/reflection/v1/reflection_pb.js";
import { ServerReflection as AlphaReflection } from "../../../gen/grpc/reflection/v1alpha/reflection_pb.js";
import { JobService } from "../../../gen/muster/v1/job_service_pb.js";
import { echoDoor } from "../testing/echo.js";
import { as, collect, echoPort, failureOf } from "../testing/port.js";

test("health needs no token, and a watch hears of a change", async () => {
  const port = await echoPort();
  let ready = true;
  port.serve([echoDoor], () => ready);
  const health = createClient(Health, port.transport);
  expect((await health.check({ service: "test.Echo" })).status).toBe(Status.SERVING);
  expect((await failureOf(health.check({ service: "test.Nothing" }))).code).toBe(Code.NotFound);
  expect(Object.keys((await health.list({})).statuses)).toEqual(["", "test.Echo"]);
  const watch = health.watch({})[Symbol.asyncIterator]();
  expect((await watch.next()).value.status).toBe(Status.SERVING);
  ready = false;
  expect((await watch.next()).value.status).toBe(Status.NOT_SERVING);
});

test.each([ServerReflection, AlphaReflection])(
  "$typeName is enough to rebuild a service",
  async (reflection) => {
    const port = await echoPort({}, [{ services: [{ descriptor: JobService, rpcs: [] }] }]);
    const requests = [
      { case: "listServices", value: "" },
      { case: "fileContainingSymbol", value: "muster.v1.JobService.GetJob" },
      { case: "fileByFilename", value: "google/protobuf/timestamp.proto" },
      { case: "fileContainingSymbol", value: "muster.v1.JobService.Nothing" },
    ].map((messageRequest) => create(ServerReflectionRequestSchema, { messageRequest }));
    const client = createClient(reflection, port.transport);
    const answers = await collect(client.serverReflectionInfo(createAsyncIterable(requests), as("ada")));
    const [list, bySymbol, byName, missing] = answers.map(({ messageResponse }) => messageResponse.value);

    expect(list.service.map(({ name }) => name)).toContain("grpc.health.v1.Health");
    const files = bySymbol.fileDescriptorProto.map((bytes) => fromBinary(FileDescriptorProtoSchema, bytes));
    const rebuilt = createFileRegistry(create(FileDescriptorSetSchema, { file: files.reverse() }));
    const getJob = rebuilt.getService("muster.v1.JobService").method.getJob;
    expect(getJob.output.field.submitTime.message.typeName).toBe("google.protobuf.Timestamp");
    expect(byName.fileDescriptorProto).toHaveLength(1);
    expect(missing.errorCode).toBe(Code.NotFound);
  },
);
