# Sizes each vertex to be 70% busy, and leaves it alone while it is between 60% and 80% busy.
#
#   weir config show examples/utilization.yaml
#   weir up --flink http://localhost:8081 --config examples/utilization.yaml

weir.autoscaler.policy: utilization
job.autoscaler.utilization.target: 0.7
job.autoscaler.target.utilization.boundary: 0.1
job.autoscaler.metrics.window: 10 min
