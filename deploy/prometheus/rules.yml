# Alerts about Weir itself, and about the fleet as a whole. `weir jobs` names the jobs behind a count.
groups:
  - name: weir
    rules:
      # A dead process exports nothing, so each service is asked for by name.
      - alert: WeirServiceDown
        expr: |
          label_replace(absent(weir_service_active{service="gateway"} == 1), "service", "gateway", "", "")
          or label_replace(absent(weir_service_active{service="metrics-collector"} == 1), "service", "metrics-collector", "", "")
          or label_replace(absent(weir_service_active{service="failure-detector"} == 1), "service", "failure-detector", "", "")
          or label_replace(absent(weir_service_active{service="restart-coordinator"} == 1), "service", "restart-coordinator", "", "")
          or label_replace(absent(weir_service_active{service="autoscaler-planner"} == 1), "service", "autoscaler-planner", "", "")
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of Weir's {{ $labels.service }} is at work.
      - alert: WeirInterrupted
        expr: sum by (service) (increase(weir_interruptions_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.service }} keeps losing NATS or its disk. Its log says which.
      - alert: WeirCommitsSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(weir_commit_duration_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits take over a second, which delays every recovery. Look at the disks of Weir and NATS.
      - alert: WeirClusterUnreachable
        expr: max by (cluster) (weir_cluster_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Flink cluster {{ $labels.cluster }} does not answer.
      - alert: WeirJobsDown
        expr: max by (cluster, state) (weir_jobs{state=~"failed|lost"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} jobs on {{ $labels.cluster }} are {{ $labels.state }} and wait for a person."
      - alert: WeirJobsLate
        expr: max by (cluster) (weir_jobs_late) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs on {{ $labels.cluster }} are behind their lag objective."
      - alert: WeirShortOfSlots
        expr: max by (cluster) (weir_jobs_short_of_slots) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs on {{ $labels.cluster }} need more slots than are free."
