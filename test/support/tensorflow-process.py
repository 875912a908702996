"""A TensorFlow process that a test directs: each connection calls one function below, in JSON."""
import itertools
import json
import socketserver
import sys

import tensorflow as tf

service = tf.data.experimental.service
Dataset = tf.data.Dataset
LEGACY_MODES = {"OFF": "parallel_epochs", "DYNAMIC": "distributed_epoch"}
servers, datasets, iterators = [], {}, {}


def version():
    return tf.__version__


def start_dispatcher(**config):
    servers.append(service.DispatchServer(service.DispatcherConfig(**config)))
    return "127.0.0.1:" + servers[-1].target.rsplit(":", 1)[1]


def start_worker(dispatcher, port=0, heartbeat_ms=200):
    servers.append(service.WorkerServer(service.WorkerConfig(
        dispatcher, worker_address="127.0.0.1:%port%", port=port, heartbeat_interval_ms=heartbeat_ms)))
    return "127.0.0.1:" + servers[-1]._address.rsplit(":", 1)[1]


def stop_servers():
    while servers:
        servers.pop()._stop()


def execute(code):
    exec(code, globals())


def graph_of(pipeline):
    return eval(pipeline)._as_serialized_graph().numpy().hex()


def distribute(name, dispatcher, pipeline, policy="DYNAMIC", trainer_id=None, **options):
    """`pipeline` is a Python expression."""
    mode = service.ShardingPolicy[policy] if hasattr(service, "ShardingPolicy") else LEGACY_MODES[policy]
    if trainer_id:
        options["cross_trainer_cache"] = service.CrossTrainerCache(trainer_id)
    datasets[name] = eval(pipeline).apply(service.distribute(mode, f"grpc://{dispatcher}", **options))


def take(name, count=None):
    """With no count, the rest of the epoch; the call after that starts the next."""
    if name not in iterators:
        iterators[name] = datasets[name].as_numpy_iterator()
    try:
        return list(itertools.islice(iterators[name], count))
    finally:
        if count is None:
            close(name)


def close(name):
    iterators.pop(name, None)


def plain(value):
    return value.decode() if isinstance(value, bytes) else value.tolist()


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        name, arguments = json.loads(self.rfile.readline())
        try:
            answer = {"result": globals()[name](**arguments)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        self.wfile.write(json.dumps(answer, default=plain).encode())


with socketserver.ThreadingUnixStreamServer(sys.argv[1], Handler) as listener:
    print("ready")
    listener.serve_forever()
