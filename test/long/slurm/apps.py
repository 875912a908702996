import parsl
from parsl.executors import HighThroughputExecutor
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def meet(name):
    """Each worker takes one, so the two can meet only on two nodes."""
    import os
    import time

    open(name, "w").close()
    while not (os.path.exists("first") and os.path.exists("second")):
        time.sleep(0.1)
    return os.environ["SLURMD_NODENAME"]


provider = SlurmProvider(nodes_per_block=2, walltime="00:10:00", launcher=SrunLauncher(), cmd_timeout=120)
executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
    print(*sorted(future.result() for future in [meet("first"), meet("second")]))
