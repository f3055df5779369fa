{{- include "fold.checks" . -}}
# A Secret, because URLs and a webhook's headers can hold credentials.
apiVersion: v1
kind: Secret
metadata:
  {{- include "fold.metadata" (dict "root" . "suffix" (include "fold.configSuffix" .)) | nindent 2 }}
stringData:
  {{- if .Values.discovery.enabled }}
  discovery.yaml: |
    {{- include "fold.sources" . | nindent 4 }}
  {{- end }}
  fold.config.json: |
    {{- include "fold.config" . | nindent 4 }}
