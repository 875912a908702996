"""Drives a published rainbow-scheduler, and prints what it saw as the last line: ADDRESS SECRET NAME GRAPH SUBSYSTEM."""

import json
import sys

import grpc
from rainbow.client import RainbowClient
from rainbow.config import new_rainbow_config

address, shared_secret, name, graph, subsystem = sys.argv[1:]
config_file = f"{name}.yaml"
config = new_rainbow_config(address, name, shared_secret)


def client() -> RainbowClient:
    config.save_yaml(config_file)
    return RainbowClient(host=address, config_file=config_file)


seen = {}
try:
    client().register(name, "wrong", graph)
except grpc.RpcError as error:
    seen["denied"] = error.code().name

registered = client().register(name, shared_secret, graph)
config.cfg["cluster"]["secret"] = registered.secret
config.add_cluster(name, registered.token)
seen["subsystem"] = client().register_subsystem(name, "io", registered.secret, subsystem).status
if hasattr(RainbowClient, "update_state"):
    seen["state"] = client().update_state(name, {"nodes_free": 3}, registered.secret).status

submitted = client().submit_job(["echo", "hello"], nodes=2, tasks=12)
seen["status"] = submitted.status
seen["cluster"] = getattr(submitted, "cluster", None)
seen["too_large"] = list(client().submit_job(["echo"], nodes=1, tasks=13).clusters)
seen["jobs"] = client().receive_jobs()
seen["again"] = client().receive_jobs()
print(json.dumps(seen))
