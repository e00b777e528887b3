{{- range $service, $own := .Values.services }}
{{- if int $own.replicas }}
{{- $it := dict "root" $ "service" $service }}
---
{{ include "takt.configMap" $it }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "takt.metadata" $it }}
spec:
  {{- if not (int $own.maxReplicas) }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "takt.selector" $it | nindent 6 }}
  # A replica hands over only to one that has joined the group.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  revisionHistoryLimit: 3
  template:
    metadata:
      labels: {{- include "takt.podLabels" $it | nindent 8 }}
      {{- $checksum := dict "checksum/settings" (include "takt.settings" $it | sha256sum) }}
      annotations: {{- merge $checksum $.Values.pods.annotations | toYaml | nindent 8 }}
    spec:
      {{- with $.Values.pods.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "takt.selector" $it | nindent 14 }}
        {{- end }}
      {{- end }}
      {{- include "takt.pod" $it | nindent 6 }}
          args: [run, {{ $service }}]
          resources: {{ toJson $own.resources }}
          ports: [{name: http, containerPort: 8080}]
          # The port opens once the models are loaded.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          # It asks nothing of the brokers, so their outage restarts nothing.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "takt.metadata" $it }}
spec:
  maxUnavailable: 1
  # A broker's outage makes every pod unready, and must not keep a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "takt.selector" $it | nindent 6 }}
{{- end }}
{{- end }}
