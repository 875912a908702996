"""Two Armada tasks: one succeeds, and one fails and is retried."""

import os

from airflow import DAG
from armada.model import GrpcChannelArgs
from armada.operators.armada import ArmadaOperator
from armada_client.armada.submit_pb2 import JobSubmitRequestItem
from armada_client.k8s.io.api.core.v1.generated_pb2 import Container, PodSpec


def task(name, script, **options):
    pod = PodSpec(containers=[Container(name=name, command=["sh", "-c", script])])
    return ArmadaOperator(
        task_id=name,
        name=name,
        channel_args=GrpcChannelArgs(target=os.environ["MUSTER_ADDRESS"]),
        armada_queue="default",
        job_request=JobSubmitRequestItem(namespace="default", pod_spec=pod),
        poll_interval=1,
        deferrable=False,
        **options,
    )


with DAG("training", schedule=None) as dag:
    task("prepare", "echo ready") >> task("train", "echo loss is NaN; exit 3", retries=1, retry_delay=1)
