image:
  # Build it from deploy/Dockerfile, and push it where your cluster can pull it.
  repository: weir
  # Empty: the chart's appVersion.
  tag: ""
  pullSecrets: []

# Weir's configuration, as in its file. It is stored in a Secret, since a URL may hold a password.
config:
  # Where people reach the dashboard.
  weir.dashboard.url: https://localhost:7461
#  weir.clusters.prod.url: http://flink-jobmanager:8081
# With a NATS cluster, whose election can take 9 s, so that workers' tasks run on through one. The
# tasks of a frozen worker then take this long to be replaced.
#  weir.workers.lease: 30 s

# Instances of each service. One is at work, and the others stand by.
replicas: 1

# More variables for every service, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: []

token:
  # A Secret with the owner's token under `token` and, if you like, what `weir token create`
  # wrote under `tokens`. Empty: a token is generated.
  existingSecret: ""

tls:
  # A Secret with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager makes them, for the names
  # RELEASE-gateway and RELEASE-nats. Empty: an authority and a certificate are generated.
  existingSecret: ""
  # More names for the generated certificate.
  hosts: []

nats:
  # For a NATS of your own, such as a three-node cluster: a Secret with its URLs and credentials
  # under `url`, and its authority under `ca.crt`. Empty: the chart runs one server. With a
  # cluster, see `weir.workers.lease` above.
  existingSecret: ""
  image: nats:2.15
  storage: 10Gi
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# The volume of each detector, planner and coordinator.
storage:
  size: 10Gi
  className: ""

resources:
  requests: {cpu: 50m, memory: 128Mi}

nodeSelector: {}
tolerations: []
