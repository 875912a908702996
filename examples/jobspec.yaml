# A Flux jobspec: two slots of one core, with a task in each.
version: 1
resources:
  - type: slot
    count: 2
    label: task
    with:
      - type: core
        count: 1
tasks:
  - command: [sh, -c, 'echo "task $MUSTER_TASK_RANK of $MUSTER_TASK_COUNT"']
    slot: task
    count:
      per_slot: 1
attributes:
  system:
    duration: 60
    job:
      name: hello-jobspec
