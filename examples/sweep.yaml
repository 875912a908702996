# Three trials from one template, in the queue that queue.yaml creates:
#   muster submit --wait examples/queue.yaml examples/sweep.yaml
# Each has a clientId, so submitting the file again gives the same three jobs and runs nothing.
queue: vision
jobSetId: batch-size
jobs:
  - clientId: batch-size-32
    podSpec:
      containers:
        - &trial
          name: trial
          command: [sh, -c, 'echo "training with batch size $BATCH"']
          env: [{ name: BATCH, value: "32" }]
          resources:
            requests: { cpu: 250m, memory: 64Mi }
            limits: { cpu: 250m, memory: 64Mi }
  - clientId: batch-size-64
    podSpec:
      containers:
        - <<: *trial
          env: [{ name: BATCH, value: "64" }]
  - clientId: batch-size-128
    priority: -1 # lower goes first
    podSpec:
      containers:
        - <<: *trial
          env: [{ name: BATCH, value: "128" }]
