{{/* The gateway's document: .Values.config, with what only the chart knows. */}}
{{- define "fold.config" -}}
{{- $config := deepCopy .Values.config -}}

{{- $upstreams := default list $config.upstreams -}}
{{- range $i, $id := keys .Values.stdio.servers | sortAlpha -}}
{{- $own := dict "id" $id "url" (printf "http://127.0.0.1:%s/mcp" (include "fold.stdioPort" $i)) -}}
{{- $given := (get $.Values.stdio.servers $id).upstream | default dict | deepCopy -}}
{{- $upstreams = append $upstreams (merge $own $given (dict "namespace" $id)) -}}
{{- end -}}
{{- $_ := set $config "upstreams" $upstreams -}}

{{- $service := include "fold.name" . -}}
{{- $inNamespace := printf "%s.%s" $service .Release.Namespace -}}
{{- $hosts := list "localhost" "127.0.0.1" "::1" $service $inNamespace (printf "%s.svc" $inNamespace) (printf "%s.svc.%s" $inNamespace .Values.clusterDomain) -}}
{{- if .Values.ingress.enabled }}{{ $hosts = concat $hosts .Values.ingress.hosts }}{{ end -}}
{{- with dig "auth" "resource" "" $config }}{{ $hosts = append $hosts (urlParse .).hostname }}{{ end -}}
{{- $server := default dict $config.server -}}
{{- $_ = set $server "allowedHosts" (concat (default list $server.allowedHosts) $hosts | compact | uniq) -}}
{{- $_ = set $server "metricsAddr" (printf "0.0.0.0:%d" (int .Values.metrics.port)) -}}
{{- $_ = set $config "server" $server -}}

{{- if .Values.discovery.enabled -}}
{{- $_ = set $config "discovery" (set (default dict $config.discovery) "url" "http://127.0.0.1:8090/upstreams.json") -}}
{{- end -}}
{{- toPrettyJson $config -}}
{{- end -}}

{{- define "fold.stdioPort" }}{{ add 8091 . }}{{ end -}}

{{/* The sidecar's --config. */}}
{{- define "fold.sources" -}}
{{- $discovery := .Values.discovery -}}
{{- $sources := list (dict "type" "services") -}}
{{- if $discovery.pods }}{{ $sources = append $sources (dict "type" "kubernetes" "label_selector" $discovery.podSelector) }}{{ end -}}
{{- if $discovery.namespaces }}{{ range $sources }}{{ $_ := set . "namespaces" $discovery.namespaces }}{{ end }}{{ end -}}
{{- dict "discovery" (dict "sources" $sources "security" $discovery.security) | toYaml -}}
{{- end -}}

{{/*
The config Secret's name holds a hash of all that needs new Pods. A change to that starts a rollout,
and an old Pod never reads a document that is meant for other sidecars or secrets than its own.
*/}}
{{- define "fold.configSuffix" -}}
{{- $config := include "fold.config" . | fromJson -}}
{{- if .Values.hotReload }}{{ $config = omit $config "upstreams" "policy" "tenants" "views" "hook" "pinning" }}{{ end -}}
{{- $fixed := list $config (keys .Values.stdio.servers | sortAlpha) (include "fold.sources" .) (pick .Values "secrets" "env" "envFrom") -}}
-config-{{ toJson $fixed | sha256sum | trunc 8 }}
{{- end -}}
