"""A HyperQueue server and one worker. For each line "JOBS TASKS" it runs `true` so often, and prints the milliseconds."""

import sys
import time

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

directory, slots = sys.argv[1], int(sys.argv[2])


def job_of(tasks):
    job = Job(default_workdir=directory)
    for _ in range(tasks):
        job.program(["true"])
    return job


with LocalCluster(server_dir=directory, worker_config=WorkerConfig(cores=slots)) as cluster:
    client = cluster.client()
    for line in sys.stdin:
        jobs, tasks = map(int, line.split())
        work = [job_of(tasks) for _ in range(jobs)]
        began = time.perf_counter()
        # This raises if a task has failed.
        client.wait_for_jobs([client.submit(job) for job in work])
        print(f"took {1000 * (time.perf_counter() - began)}", flush=True)
