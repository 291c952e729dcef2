# Adds up clicks from a NATS JetStream stream. `make run-workers` runs it.
name: clicks
config:
  execution.checkpointing.interval: 2 s
  restart-strategy.type: exponential-delay
  restart-strategy.exponential-delay.initial-backoff: 500 ms
  # Seconds where a real job would have minutes, so that there is something to watch.
  job.autoscaler.stabilization.interval: 3 s
  job.autoscaler.metrics.window: 8 s
  job.autoscaler.scale-down.interval: 10 s
  job.autoscaler.restart.time: 2 s
  job.autoscaler.catch-up.duration: 1 min
  job.autoscaler.vertex.max-parallelism: 4
vertices:
  - {id: read, parallelism: 2, max-parallelism: 12, stateful: true, command: [python3, read.py]}
  - {id: count, parallelism: 2, max-parallelism: 12, stateful: true, command: [python3, count.py]}
edges:
  # Each reader and its counter are one region.
  - {from: read, to: count, pattern: pointwise, exchange: pipelined}
