{{- if not .Values.nats.existingSecret }}
{{- $this := list . "nats" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "weir.selector" $this | nindent 4 }}
  ports:
    - {name: nats, port: 4222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ include "weir.name" $this }}
  selector:
    matchLabels:
      {{- include "weir.selector" $this | nindent 6 }}
  {{- include "weir.volume" (list . .Values.nats.storage) | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "weir.selector" $this | nindent 8 }}
    spec:
      {{- include "weir.pod" . | nindent 6 }}
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          args: [--config, /etc/nats/server.conf]
          {{- include "weir.container" . | nindent 10 }}
          resources: {{ toJson .Values.nats.resources }}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: {{ include "weir.name" $this }}}
        - name: tls
          secret: {secretName: {{ include "weir.secret" (list . "tls") }}}
{{- end }}
