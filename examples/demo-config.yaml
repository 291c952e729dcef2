# Weir's settings for `make run`: hours shortened to seconds. Do not use these for real jobs.
weir.poll-interval: 1 s
job.autoscaler.stabilization.interval: 5 s
job.autoscaler.metrics.window: 10 s
job.autoscaler.scale-down.interval: 15 s
job.autoscaler.scale-down.max-factor: 1.0
job.autoscaler.catch-up.duration: 1 min
job.autoscaler.restart.time: 2 s
job.autoscaler.backlog-processing.lag-threshold: 10 s
