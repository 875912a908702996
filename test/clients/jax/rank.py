"""One rank, as `rank.py ADDRESS RANK SIZE`. It runs each line of its input, and prints what came of it."""

import resource
import sys

import jax
from jax._src.distributed import global_state

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # JAX aborts on a peer's failure
address, rank, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
jax.distributed.initialize(
    address,
    size,
    rank,
    cluster_detection_method="deactivate",
    coordinator_bind_address="127.0.0.1:0",
    heartbeat_timeout_seconds=4,
)
for number, line in enumerate(sys.stdin):
    try:
        result = eval(line, {"jax": jax, "client": global_state.client})
    except Exception as error:
        result = " ".join(str(error).split())
    print(f"\n@{number} {result}@", flush=True)
