{{- $account := include "fold.serviceAccount" . -}}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fold.selector" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- end }}
{{- with .Values.discovery }}
{{- if and .enabled .rbac.create }}
{{- /* Releases of one name in two namespaces must not share a role. */}}
{{- $name := printf "%s:%s:discovery" $.Release.Namespace (include "fold.name" $) }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespaces) }}
{{- $watch := ternary ", watch" "" .watch }}
{{- range $namespace := default (list "") .namespaces }}
{{- $metadata := dict "name" $name "labels" (include "fold.selector" $ | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list{{ $watch }}]
  {{- if $.Values.discovery.pods }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list{{ $watch }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account | quote }}, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
{{- end }}
{{- end }}
