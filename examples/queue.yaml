# A queue that gets half the share of "default", and at most three quarters of all GPUs:
#   muster submit examples/queue.yaml
apiVersion: armadaproject.io/v1beta1
kind: Queue
name: vision
priorityFactor: 2
resourceLimits:
  nvidia.com/gpu: 0.75
permissions:
  - subjects: [{ kind: Group, name: vision-lab }]
    verbs: [submit, cancel, reprioritize, watch]
