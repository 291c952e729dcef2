weir.clusters.local.url: http://jobmanager:8081
weir.dashboard.url: http://localhost:7461
weir.dashboard.trace-url: http://localhost:16686/trace/{trace_id}
