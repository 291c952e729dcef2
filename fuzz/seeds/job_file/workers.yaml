name: clicks
vertices:
  - {id: read, parallelism: 4, max-parallelism: 16, command: [read], env: {A: b}, stateful: true}
  - {id: write, parallelism: 4, command: [./write]}
edges:
  - {from: read, to: write, pattern: pointwise, exchange: pipelined}
