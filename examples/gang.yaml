# One job of two pods, which start together or not at all:
#   muster submit --wait examples/gang.yaml
queue: default
jobSetId: gang
jobs:
  - podSpecs:
      - &rank
        containers:
          - name: rank
            command: [sh, -c, 'echo "rank $MUSTER_RANK of $MUSTER_WORLD_SIZE"']
            resources:
              requests: { cpu: 250m, memory: 64Mi }
              limits: { cpu: 250m, memory: 64Mi }
      - *rank
