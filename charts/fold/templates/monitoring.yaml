{{- $metrics := .Values.metrics -}}
{{- $component := dict "app.kubernetes.io/component" "metrics" -}}
# Metrics name upstreams and tenants, so they stay off the Service that may face outward.
apiVersion: v1
kind: Service
metadata:
  {{- include "fold.metadata" (dict "root" . "suffix" "-metrics" "labels" $component) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "fold.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: {{ int $metrics.port }}, targetPort: metrics }
{{- if $metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "fold.metadata" (dict "root" . "labels" $metrics.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{ merge (include "fold.selector" . | fromYaml) $component | toJson }}
  endpoints:
    - port: metrics
      interval: {{ $metrics.serviceMonitor.interval }}
      # The operator has an endpoint label of its own, which would displace the gateway's.
      honorLabels: true
{{- end }}
{{- if $metrics.alerts.enabled }}
{{- $scope := printf `job="%s-metrics",namespace="%s"` (include "fold.name" .) .Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "fold.metadata" (dict "root" . "labels" $metrics.alerts.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job="fold"` $scope | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fold.metadata" (dict "root" . "suffix" "-dashboard" "labels" $metrics.dashboard.labels) | nindent 2 }}
data:
  fold.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
