"""Drives a client generated from early.proto, and prints what it saw: ADDRESS SECRET GRAPH JOBSPEC."""

import json
import sys

import grpc
from google.protobuf.timestamp_pb2 import Timestamp
from google.rpc.status_pb2 import Status

messages, services = grpc.protos_and_services("early.proto")
address, shared_secret, graph, jobspec = sys.argv[1:]
stub = services.RainbowSchedulerStub(grpc.insecure_channel(address))
sent = Timestamp(seconds=1_700_000_000, nanos=999_999_999)

registered = stub.Register(messages.RegisterRequest(name="early", secret=shared_secret, nodes=graph, sent=sent))
own = {"cluster": "early", "secret": registered.secret, "sent": sent}


def submit(token: str):
    clusters = [{"name": "early", "token": token}]
    return stub.SubmitJob(messages.SubmitJobRequest(name="job", clusters=clusters, jobspec=jobspec, sent=sent))


denied = messages.SubmitJobResponse()
try:
    submit("wrong")
except grpc.RpcError as error:
    Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"]).details[0].Unpack(denied)

submitted = submit(registered.token)
polled = stub.RequestJobs(messages.RequestJobsRequest(maxJobs=5, **own))
accepted = stub.AcceptJobs(messages.AcceptJobsRequest(jobids=list(polled.jobs), **own))
again = stub.RequestJobs(messages.RequestJobsRequest(**own))
statuses = [each.status for each in (registered, denied, submitted, polled, accepted, again)]
print(json.dumps({"statuses": statuses, "jobid": submitted.jobid, "polled": list(polled.jobs), "id": submitted.request_id}))
