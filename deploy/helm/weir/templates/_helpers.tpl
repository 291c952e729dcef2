{{/* Each takes a list of the root context and a component's name. */}}

{{- define "weir.name" -}}
{{ (index . 0).Release.Name | trunc 30 | trimSuffix "-" }}-{{ index . 1 }}
{{- end }}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "weir.metadata" -}}
name: {{ include "weir.name" . }}
labels:
  {{- include "weir.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (index . 0).Chart.AppVersion | quote }}
{{- end }}

{{/* The Secret for `token`, `tls` or `nats`: the user's own, or the generated one. */}}
{{- define "weir.secret" -}}
{{ (get (index . 0).Values (index . 1)).existingSecret | default (include "weir.name" .) }}
{{- end }}

{{/* What a generated Secret holds already, so that an upgrade keeps it. */}}
{{- define "weir.kept" -}}
{{ (lookup "v1" "Secret" (index . 0).Release.Namespace (include "weir.name" .)).data | default dict | toJson }}
{{- end }}

{{/* These take the root context alone. */}}

{{- define "weir.pod" -}}
automountServiceAccountToken: false
# A Service called `weir` would otherwise add variables that look like Weir's own.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "weir.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a list of the root context and a size. */}}
{{- define "weir.volume" -}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources:
        requests: {storage: {{ index . 1 | quote }}}
      {{- with (index . 0).Values.storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
{{- end }}
