{{- if int .Values.services.console.replicas }}
{{- $it := dict "root" . "service" "console" }}
apiVersion: v1
kind: Service
{{ include "takt.metadata" $it }}
spec:
  type: {{ .Values.console.service.type }}
  selector: {{- include "takt.selector" $it | nindent 4 }}
  ports: [{name: console, port: {{ int .Values.console.service.port }}, targetPort: http}]
{{- with .Values.console.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "takt.metadata" (dict "root" $ "service" "console" "annotations" .annotations) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .host }}]
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        # The console's pages alone: /metrics has no login.
        paths:
          {{- range list "" "alarms" "assets" "changes" "models" "login" "logout" "console.css" "console.js" "icon.svg" }}
          - path: /{{ . }}
            pathType: {{ empty . | ternary "Exact" "Prefix" }}
            backend:
              service: {name: {{ include "takt.name" $ }}-console, port: {name: console}}
          {{- end }}
{{- end }}
{{- end }}
{{- end }}
