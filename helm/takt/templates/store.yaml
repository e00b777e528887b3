{{- with .Values.store }}
{{- if not (or .s3.url .volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "takt.metadata" (dict "root" $ "name" "store" "annotations" (dict "helm.sh/resource-policy" "keep")) }}
spec:
  accessModes: [{{ .volume.accessMode }}]
  {{- with .volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ int .volume.sizeGi }}Gi}
{{- end }}
{{- end }}
