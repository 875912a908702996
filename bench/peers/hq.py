"""A HyperQueue server and one worker. For each line "JOBS TASKS" it runs `true` so often.

It prints the milliseconds until its client knew, and until the last task made its files. The client asks once a second.
"""

import pathlib
import sys
import time

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

directory, slots = sys.argv[1], int(sys.argv[2])


def job_of(tasks, workdir):
    job = Job(default_workdir=workdir)
    for _ in range(tasks):
        job.program(["true"])
    return job


with LocalCluster(server_dir=directory, worker_config=WorkerConfig(cores=slots)) as cluster:
    client = cluster.client()
    for turn, line in enumerate(sys.stdin):
        jobs, tasks = map(int, line.split())
        workdir = pathlib.Path(directory, f"turn-{turn}")
        workdir.mkdir()
        work = [job_of(tasks, workdir) for _ in range(jobs)]
        began = time.time()
        # This raises if a task has failed.
        client.wait_for_jobs([client.submit(job) for job in work])
        ends = time.time(), max(path.stat().st_mtime for path in workdir.rglob("*.stdout"))
        print("took", *(1000 * (end - began) for end in ends), flush=True)
