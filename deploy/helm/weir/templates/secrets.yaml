apiVersion: v1
kind: Secret
metadata:
  {{- include "weir.metadata" (list . "config") | nindent 2 }}
data:
  config.yaml: {{ toYaml .Values.config | b64enc }}
  no-tokens: ""

{{- if not .Values.token.existingSecret }}
{{- $kept := include "weir.kept" (list . "token") | fromJson }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "weir.metadata" (list . "token") | nindent 2 }}
data:
  token: {{ $kept.token | default (randAlphaNum 43 | b64enc) }}
{{- end }}

{{- if not .Values.nats.existingSecret }}
{{- $kept := include "weir.kept" (list . "nats") | fromJson }}
{{- $password := $kept.password | default (randAlpha 48 | b64enc) | b64dec }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "weir.metadata" (list . "nats") | nindent 2 }}
stringData:
  password: {{ quote $password }}
  url: tls://weir:{{ $password }}@{{ include "weir.name" (list . "nats") }}:4222
  server.conf: |
    port: 4222
    http_port: 8222
    authorization { user: weir, password: "{{ $password }}" }
    tls { cert_file: /etc/tls/tls.crt, key_file: /etc/tls/tls.key }
    # By default NATS acknowledges a write minutes before it reaches the disk.
    jetstream { store_dir: /data, sync_interval: always }
{{- end }}

{{- if not .Values.tls.existingSecret }}
{{- $kept := include "weir.kept" (list . "tls") | fromJson }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "weir.metadata" (list . "tls") | nindent 2 }}
data:
  {{- if $kept }}
  {{- toYaml $kept | nindent 2 }}
  {{- else }}
  {{- $gateway := include "weir.name" (list . "gateway") }}
  {{- $inCluster := printf "%s.%s" $gateway .Release.Namespace }}
  {{- $names := list $gateway $inCluster (printf "%s.svc" $inCluster) (include "weir.name" (list . "nats")) "localhost" }}
  {{- $authority := genCA "weir" 3650 }}
  {{- $certificate := genSignedCert $gateway (list "127.0.0.1") (concat $names .Values.tls.hosts) 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
