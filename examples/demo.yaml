# The job of `make run`. One subtask handles 200 orders a second.
name: orders
config:
  # Weir brings the job back under this strategy, once Flink has given up.
  restart-strategy.type: fixed-delay
  restart-strategy.fixed-delay.attempts: 3
  restart-strategy.fixed-delay.delay: 2 s
flink:
  jar: ../.tools/example.jar
  args: [
    --rate, "0:100,5:600,70:100", # orders a second, from each second on
    --period, "240",
    --cost, "5",                   # milliseconds an order
    --crash-after, "45",
  ]
  configuration:
    # Flink gives up at the first failure, so that the recovery shown is Weir's own.
    restart-strategy.type: none
    execution.checkpointing.interval: 2 s
