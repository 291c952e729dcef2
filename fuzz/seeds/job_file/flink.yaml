name: orders
config: {restart-strategy.type: failure-rate, restart-strategy.failure-rate.delay: 1 s}
flink:
  jar: orders.jar
  parallelism: 2
  args: [--topic, orders]
  configuration: {execution.checkpointing.interval: 10 s}
