"""Prints the installed armada_client's descriptors, as a FileDescriptorSet in base64."""

import base64
import importlib
import sys

from google.protobuf import descriptor_pb2

files = descriptor_pb2.FileDescriptorSet()
seen = set()


def add(file):
    if file.name not in seen:
        seen.add(file.name)
        for dependency in file.dependencies:
            add(dependency)
        file.CopyToProto(files.file.add())


for name in sys.argv[1:]:
    add(importlib.import_module(f"armada_client.armada.{name}_pb2").DESCRIPTOR)
print(base64.b64encode(files.SerializeToString()).decode())
