# Weir's settings, under Flink's own keys and `weir.`. `weir config show FILE` checks them.
#weir.clusters.prod.url: http://localhost:8081
