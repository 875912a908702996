"""What a user of any armada_client does, with a token. Prints what it saw, as JSON.

    python session.py ADDRESS TOKEN QUEUE
"""

import json
import sys

import grpc
from armada_client.client import ArmadaClient
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core_v1
from armada_client.k8s.io.apimachinery.pkg.api.resource.generated_pb2 import Quantity

address, token, queue = sys.argv[1:]


class Bearer(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def intercept_unary_unary(self, continuation, details, request):
        metadata = [("authorization", f"Bearer {token}")]
        return continuation(details._replace(metadata=metadata, timeout=120), request)

    intercept_unary_stream = intercept_unary_unary


def item(script, **pod):
    amounts = {"cpu": Quantity(string="0.1"), "memory": Quantity(string="64Mi")}
    resources = core_v1.ResourceRequirements(requests=amounts, limits=amounts)
    container = core_v1.Container(name="main", command=["sh", "-c", script], resources=resources)
    return client.create_job_request_item(priority=1, pod_spec=core_v1.PodSpec(containers=[container], **pod))


def story(job_id):
    kinds = []
    stream = client.get_job_events_stream(queue, "set")
    for message in stream:
        event = client.unmarshal_event_response(message)
        if event.message.job_id == job_id and event.type.value != "utilisation":
            kinds.append(event.type.value)
            if kinds[-1] in ("succeeded", "failed", "cancelled"):
                stream.cancel()
                return kinds


client = ArmadaClient(grpc.intercept_channel(grpc.insecure_channel(address), Bearer()))
client.create_queue(client.create_queue_request(queue, 2, resource_limits={"cpu": 0.5}))
items = [item("echo one; echo two"), item("true", nodeSelector={"absent": "yes"})]
runs, waits = [each.job_id for each in client.submit_jobs(queue, "set", items).job_response_items]
seen = {"runs": story(runs), "limits": dict(client.get_queue(queue).resource_limits)}

if hasattr(client, "get_queue_info"):
    seen["queued"] = [each.queued_jobs for each in client.get_queue_info(queue).active_job_sets]
else:
    from armada_client.armada import binoculars_pb2, binoculars_pb2_grpc

    logs = binoculars_pb2_grpc.BinocularsStub(grpc.intercept_channel(grpc.insecure_channel(address), Bearer()))
    seen["log"] = [each.line for each in logs.Logs(binoculars_pb2.LogRequest(job_id=runs)).log]

client.reprioritize_jobs(new_priority=3, job_ids=None, job_set_id="set", queue=queue)
client.cancel_jobs(queue=queue, job_set_id="set")
seen["waits"] = story(waits)
client.delete_queue(queue)
print(json.dumps(seen))
