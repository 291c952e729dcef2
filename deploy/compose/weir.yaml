weir.clusters.local.url: http://jobmanager:8081
