{{- range $service := list "gateway" "metrics-collector" "failure-detector" "autoscaler-planner" "restart-coordinator" }}
{{- $this := list $ $service }}
{{- $gateway := eq $service "gateway" }}
{{- $stateless := or $gateway (eq $service "metrics-collector") }}
{{- $scheme := ternary "HTTPS" "HTTP" $gateway }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "weir.selector" $this | nindent 4 }}
  {{- if not $gateway }}
  clusterIP: None
  {{- end }}
  ports:
    - {name: http, port: 7461}
    {{- if $gateway }}
    - {name: grpc, port: 7460}
    {{- end }}
---
apiVersion: apps/v1
kind: {{ ternary "Deployment" "StatefulSet" $stateless }}
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $.Values.replicas }}
  selector:
    matchLabels:
      {{- include "weir.selector" $this | nindent 6 }}
  {{- if not $stateless }}
  serviceName: {{ include "weir.name" $this }}
  podManagementPolicy: Parallel
  {{- include "weir.volume" (list $ $.Values.storage.size) | nindent 2 }}
  {{- end }}
  template:
    metadata:
      labels:
        {{- include "weir.selector" $this | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml $.Values.config | sha256sum | quote }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "7461"
        prometheus.io/scheme: {{ lower $scheme }}
    spec:
      {{- include "weir.pod" $ | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "weir.selector" $this | nindent 14 }}
      containers:
        - name: weir
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion | toString) | quote }}
          args: [serve, {{ $service }}, --config, /etc/weir/config/config.yaml]
          {{- include "weir.container" $ | nindent 10 }}
          resources: {{ toJson $.Values.resources }}
          env:
            - {name: WEIR_DATA_DIR, value: /var/lib/weir/data}
            - {name: WEIR_HTTP, value: "0.0.0.0:7461"}
            - name: WEIR_NATS
              valueFrom:
                secretKeyRef: {name: {{ include "weir.secret" (list $ "nats") }}, key: url}
            - {name: WEIR_NATS_CA, value: /etc/weir/nats/ca.crt}
            {{- if $gateway }}
            - {name: WEIR_GRPC, value: "0.0.0.0:7460"}
            - {name: WEIR_TLS_CERT, value: /etc/weir/tls/tls.crt}
            - {name: WEIR_TLS_KEY, value: /etc/weir/tls/tls.key}
            - {name: WEIR_TLS_CA, value: /etc/weir/tls/ca.crt}
            - {name: WEIR_TOKENS_FILE, value: /etc/weir/token/tokens}
            - name: WEIR_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "weir.secret" (list $ "token") }}, key: token}
            {{- end }}
            {{- with $.Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7461}
            {{- if $gateway }}
            - {name: grpc, containerPort: 7460}
            {{- end }}
          # The port opens once NATS has answered.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/weir}
            - {name: config, mountPath: /etc/weir/config, readOnly: true}
            - {name: nats, mountPath: /etc/weir/nats, readOnly: true}
            {{- if $gateway }}
            - {name: tls, mountPath: /etc/weir/tls, readOnly: true}
            - {name: token, mountPath: /etc/weir/token, readOnly: true}
            {{- end }}
      volumes:
        {{- if $stateless }}
        - {name: data, emptyDir: {}}
        {{- end }}
        - name: config
          secret: {secretName: {{ include "weir.name" (list $ "config") }}}
        - name: nats
          secret:
            secretName: {{ $.Values.nats.existingSecret | default (include "weir.secret" (list $ "tls")) }}
            items: [{key: ca.crt, path: ca.crt}]
        {{- if $gateway }}
        - name: tls
          secret: {secretName: {{ include "weir.secret" (list $ "tls") }}}
        # The gateway does not start without its file of tokens, which the Secret need not have. The
        # later source wins.
        - name: token
          projected:
            sources:
              - secret:
                  name: {{ include "weir.name" (list $ "config") }}
                  items: [{key: no-tokens, path: tokens}]
              - secret: {name: {{ include "weir.secret" (list $ "token") }}}
        {{- end }}
{{- end }}
