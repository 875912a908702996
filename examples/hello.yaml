# One job that prints a greeting and succeeds:
#   muster dev examples/hello.yaml
queue: default
jobSetId: hello
jobs:
  - podSpec:
      containers:
        - name: hello
          command: [sh, -c, 'echo "Hello from $FROM"']
          env:
            - { name: FROM, value: Muster }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { cpu: 100m, memory: 64Mi }
