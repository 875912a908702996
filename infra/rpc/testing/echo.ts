// A small door that does whatever a request's `text` tells it to.
import { once } from "node:events";
import { create, createFileRegistry, fromJsonString, setExtension, toJsonString } from "@bufbuild/protobuf";
import {
  FileDescriptorProtoSchema,
  FieldDescriptorProto_Label as Label,
  MethodOptionsSchema,
  FieldDescriptorProto_Type as Type,
} from "@bufbuild/protobuf/wkt";
import { Code, ConnectError } from "@connectrpc/connect";
import { invalid } from "../../../domain/refusal.js";
import { http } from "../../../gen/google/api/annotations_pb.js";
import { HttpRuleSchema } from "../../../gen/google/api/http_pb.js";
import { callerOf, type Door, service } from "../door.js";

const NOTE = ".test.Note";

function method(name, more = {}, rule = undefined) {
  const options = create(MethodOptionsSchema);
  if (rule) setExtension(options, http, create(HttpRuleSchema, rule));
  return { name, inputType: NOTE, outputType: NOTE, options, ...more };
}

const field = (name, number, type, more = {}) => ({ name, jsonName: name, number, type, ...more });

const file = create(FileDescriptorProtoSchema, {
  name: "test/echo.proto",
  package: "test",
  syntax: "proto3",
  messageType: [
    {
      name: "Note",
      field: [
        field("text", 1, Type.STRING),
        field("count", 2, Type.INT32),
        field("inner", 3, Type.MESSAGE, { typeName: NOTE }),
        field("items", 4, Type.MESSAGE, { typeName: NOTE, label: Label.REPEATED }),
        field("is_set", 5, Type.BOOL, { jsonName: "isSet" }),
        field("numbers", 6, Type.INT32, { label: Label.REPEATED }),
        field("data", 7, Type.BYTES),
      ],
    },
  ],
  service: [
    {
      name: "Echo",
      method: [
        method("Say", undefined, {
          pattern: { case: "post", value: "/v1/say" },
          body: "*",
          additionalBindings: [
            { pattern: { case: "get", value: "/v1/{text=notes/*}" } },
            { pattern: { case: "post", value: "/v1/{text=notes/*}:wrap" }, body: "inner" },
          ],
        }),
        method("Repeat", { serverStreaming: true }, { pattern: { case: "get", value: "/v1/repeat/{text}" } }),
        method("Chat", { serverStreaming: true, clientStreaming: true }),
        method("Govern"),
      ],
    },
  ],
});

const registry = createFileRegistry(file, () => undefined);
export const Echo = registry.getService("test.Echo");
export const Note = registry.getMessage("test.Note");

/** How many calls are waiting for their signal. */
export const waiting = { count: 0 };

async function act(note, context) {
  if (note.text === "refuse") throw invalid("items[2].text", "is ½ wrong \ud83d");
  if (note.text === "ramble") throw invalid("text", "é".repeat(100_000));
  if (note.text === "crash") throw new Error("the password is hunter2");
  if (note.text === "abort") throw new ConnectError("lost a race", Code.Aborted, { "x-why": "because" });
  if (note.text === "who") return { text: callerOf(context).user };
  if (note.text === "id") return { text: callerOf(context).requestId };
  if (note.text === "size") return { count: note.data.length + note.items.length };
  if (note.text === "deadline") return { isSet: context.timeoutMs() !== undefined };
  if (note.text === "headers") {
    context.responseHeader.set("x-head", context.requestHeader.get("x-given") ?? "none");
    context.responseTrailer.set("x-tail", context.method.name);
  }
  if (note.text === "wait") {
    waiting.count++;
    if (!context.signal.aborted) await once(context.signal, "abort");
    waiting.count--;
    throw new Error("woken");
  }
  return note;
}

export const echoDoor: Door = {
  services: [
    service(
      Echo,
      { say: "user", repeat: "user", chat: "agent", govern: "admin" },
      {
        say: act,
        govern: act,
        async *repeat(note, context) {
          for (let count = 1; count <= note.count; count++) yield { count, data: note.data };
          if (note.text === "deaf") await new Promise(() => {});
          if (note.text === "quiet") await once(context.signal, "abort");
          else await act(note, context);
        },
        async *chat(notes, context) {
          for await (const note of notes) yield await act(note, context);
        },
      },
    ),
  ],
  routes: [
    {
      method: "GET",
      path: "/files/{path=**}",
      access: "user",
      handle: (request) => ({ body: `${callerOf(request).user} reads ${request.params.path}` }),
    },
  ],
  rest: {
    decode: fromJsonString,
    encode: (schema, message) => toJsonString(schema, message),
    encodeError: (error, status) => JSON.stringify({ error: { status, message: error.rawMessage } }),
    systemParameters: ["$alt"],
  },
};
