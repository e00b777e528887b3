{{- range $service, $own := .Values.services }}
{{- if int $own.maxReplicas }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "takt.metadata" (dict "root" $ "service" $service) }}
spec:
  scaleTargetRef: {name: {{ include "takt.name" $ }}-{{ $service }}}
  minReplicaCount: {{ int $own.replicas }}
  maxReplicaCount: {{ int $own.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # Lag is near 0 with just enough replicas and with far too many, so it shrinks warily.
      behavior:
        scaleUp:
          policies: [{type: Percent, value: 50, periodSeconds: 60}]
        scaleDown:
          stabilizationWindowSeconds: 3600
          policies: [{type: Pods, value: 1, periodSeconds: 1800}]
  {{- with $.Values.autoscaling }}
  triggers:
    # Kafka's own lag would not do: offsets are committed with the checkpoints, 5 s late.
    - type: prometheus
      metricType: Value
      metadata:
        serverAddress: {{ quote .prometheusUrl }}
        query: max(avg_over_time(takt_lag_seconds{site="{{ $.Values.site }}", takt_service="{{ $service }}"}[1m]))
        threshold: {{ quote .lagSeconds }}
        # No data is an error, and not a reason to shrink.
        ignoreNullValues: "false"
        {{- with .authentication.modes }}
        authModes: {{ quote . }}
        {{- end }}
      {{- with .authentication.name }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
  {{- end }}
{{- end }}
{{- end }}
