# Prometheus alert rules. Name this file under rule_files.
groups:
  - name: muster
    rules:
      - alert: MusterNoWriter
        expr: (sum(muster_writer) or vector(0)) < 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No server writes the log, or none can be scraped."
      - alert: MusterCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(muster_commit_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The log takes over 250 ms to make a batch durable."
      - alert: MusterNodeDown
        expr: max by (cluster) (sum by (cluster, instance) (muster_nodes{state=~"silent|lost"})) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Cluster {{ $labels.cluster }} has a node that is silent or lost. See muster node list."
      - alert: MusterNodeUnwell
        expr: max by (cluster) (muster_nodes{state="unwell"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Cluster {{ $labels.cluster }} has a node that takes no jobs. See muster node list."
      - alert: MusterGpuOut
        expr: max by (cluster, node) (muster_gpus{state=~"faulty|set_aside"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Node {{ $labels.node }} has a GPU out of service. See muster node show."
      - alert: MusterGpuProbeFailing
        expr: max by (cluster, node) (muster_gpu_probe_failing) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The GPU tool fails on node {{ $labels.node }}. See muster node show."
      - alert: MusterGpusIdle
        expr: sum by (queue) (muster_gpus_idle) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "Queue {{ $labels.queue }} holds GPUs that are idle. See muster top."
      - alert: MusterRunsLost
        expr: sum(increase(muster_leases_ended_total{cause="lost"}[15m])) > 0
        for: 0m
        labels: { severity: warning }
        annotations:
          summary: "Runs are being lost with their nodes."
      - alert: MusterNoticesStuck
        expr: max(muster_open_notices) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The notify command fails or falls behind. See the server's log."
      - alert: MusterLongWaits
        expr: histogram_quantile(0.5, sum by (queue, le) (rate(muster_job_wait_seconds_bucket[1h]))) > 3600
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "Half of the jobs of queue {{ $labels.queue }} wait for over an hour."
