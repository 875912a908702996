"""Creates, resets and deletes a queued resource with Google's Python client. Prints what it saw, as JSON.

    python session.py ADDRESS
"""

import json
import sys
import time

import grpc
from google.api_core.exceptions import NotFound
from google.cloud import tpu_v2alpha1 as tpu
from google.cloud.tpu_v2alpha1.services.tpu import transports

# This client has no REST transport for v2alpha1.
client = tpu.TpuClient(transport=transports.TpuGrpcTransport(channel=grpc.insecure_channel(sys.argv[1])))

parent = "projects/demo/locations/local"
Resource = tpu.QueuedResource
node = tpu.Node(accelerator_type="v5litepod-4", runtime_version="base", metadata={"startup-script": "true"})
several = Resource.Tpu.NodeSpec.MultiNodeParams(node_count=2, node_id_prefix="py")
wanted = Resource(tpu=Resource.Tpu(node_spec=[Resource.Tpu.NodeSpec(parent=parent, node=node, multi_node_params=several)]))

name = client.create_queued_resource(parent=parent, queued_resource=wanted, queued_resource_id="python").result(60).name
deadline = time.time() + 60
while client.get_queued_resource(name=name).state.state.name != "ACTIVE" and time.time() < deadline:
    time.sleep(0.05)

reset = client.reset_queued_resource(name=name)
seen = {"name": name, "reset": reset.result(60).state.state.name, "verb": reset.metadata.verb}
seen["nodes"] = [f"{each.name.split('/')[-1]} {each.state.name}" for each in client.list_nodes(parent=parent)]
seen["deleted"] = client.delete_queued_resource(request={"name": name, "force": True}).result(60).name
try:
    client.get_queued_resource(name=name)
except NotFound:
    seen["gone"] = True
print(json.dumps(seen))
