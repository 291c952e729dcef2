restart-strategy:
  type: exponential-delay
  exponential-delay: {initial-backoff: 1 s, max-backoff: 2 min, backoff-multiplier: 1.5, jitter-factor: 0.1}
job.autoscaler.metrics.window: &window 5 min
job.autoscaler.stabilization.interval: *window
job.autoscaler.utilization.target: 0.6
job.autoscaler.excluded.periods: ["* * 9-17 ? * MON-FRI && 9:00:00-17:00:00"]
job.autoscaler.vertex.exclude.ids: a;b
weir.autoscaler.time-zone: Asia/Seoul
weir.poll-interval: 10 s
weir.workers.lease: 10 s
weir.clusters.a.url: http://me:word@localhost:8081/flink
weir.rules.r: {job: "a*", job.autoscaler.vertex.max-parallelism: 8}
