{{/* Refuses values that fit the schema, but would give a gateway that is unsafe or does not start. */}}
{{- define "fold.checks" -}}
{{- $values := .Values -}}
{{- $config := include "fold.config" . | fromJson -}}
{{- $mistakes := list -}}

{{- if not (or $config.upstreams $config.discovery) -}}
{{- $mistakes = append $mistakes "there is nothing to serve: set config.upstreams, stdio.servers or discovery.enabled" -}}
{{- end -}}
{{- if and (include "fold.many" .) (not $values.redis.urlSecret.name) -}}
{{- $mistakes = append $mistakes "more than one replica needs Redis, or each would keep limits, budgets and sessions of its own: set redis.urlSecret.name" -}}
{{- end -}}
{{- if and (include "fold.many" .) $values.state.existingClaim -}}
{{- $mistakes = append $mistakes "replicas cannot share state.existingClaim: leave it out, and each gets a claim of its own" -}}
{{- end -}}
{{- if and $values.autoscaling.enabled (gt (int $values.autoscaling.minReplicas) (int $values.autoscaling.maxReplicas)) -}}
{{- $mistakes = append $mistakes "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
{{- end -}}
{{- if $config.server.redisUrl -}}
{{- $mistakes = append $mistakes "config.server.redisUrl can hold a password: put the URL in a Secret, and set redis.urlSecret.name" -}}
{{- end -}}
{{- if dig "server" "metricsAddr" "" $values.config -}}
{{- $mistakes = append $mistakes "the chart sets config.server.metricsAddr: use metrics.port" -}}
{{- end -}}
{{- $metricsPort := int $values.metrics.port -}}
{{- if or (eq $metricsPort 8080) (and (ge $metricsPort 8090) (lt $metricsPort (include "fold.stdioPort" (len $values.stdio.servers) | int))) -}}
{{- $mistakes = append $mistakes "metrics.port is taken: the gateway has 8080, and the sidecars count up from 8090" -}}
{{- end -}}
{{- if and $values.discovery.enabled (dig "discovery" "url" "" $values.config) -}}
{{- $mistakes = append $mistakes "the gateway polls one source: leave out config.discovery.url or discovery.enabled" -}}
{{- else if and (hasKey $config "discovery") (not $config.discovery.url) -}}
{{- $mistakes = append $mistakes "config.discovery needs a url, or discovery.enabled" -}}
{{- end -}}
{{- if and $values.ingress.enabled (not $values.ingress.hosts) -}}
{{- $mistakes = append $mistakes "ingress.enabled needs ingress.hosts" -}}
{{- end -}}

{{- $lends := dig "discovery" "allowedCredentialHosts" list $config -}}
{{- $wanted := list (dig "auth" "ema" "signingKeyRef" "" $config) (dig "discovery" "bearerSecretRef" "" $config) -}}
{{- $ids := list -}}
{{- range $config.upstreams -}}
{{- $lends = or $lends (ne (dig "auth" "strategy" "none" .) "none") -}}
{{- $wanted = concat $wanted (list (dig "auth" "secretRef" "" .) (dig "auth" "clientAuth" "secretRef" "" .)) -}}
{{- if has .id $ids -}}
{{- $mistakes = append $mistakes (printf "config.upstreams and stdio.servers have the id %s twice" .id) -}}
{{- end -}}
{{- $ids = append $ids .id -}}
{{- if and (not .namespace) (or $config.discovery (gt (len $config.upstreams) 1)) -}}
{{- $mistakes = append $mistakes (printf "the upstream %s needs a namespace, as it is not the only one" .id) -}}
{{- end -}}
{{- end -}}
{{- range $values.stdio.servers }}{{ $lends = or $lends .secrets }}{{ end -}}
{{- if and (not (dig "auth" "mode" "" $config)) (or $lends $values.ingress.enabled (ne $values.service.type "ClusterIP")) -}}
{{- $mistakes = append $mistakes "this gateway holds credentials or is reachable from outside the cluster: set config.auth.mode to required or, if that is meant, to disabled" -}}
{{- end -}}

{{- $given := keys $values.secrets -}}
{{- range $values.env }}{{ $given = append $given .name }}{{ end -}}
{{- range compact $wanted | uniq -}}
{{- if not (or (has . $given) $values.envFrom) -}}
{{- $mistakes = append $mistakes (printf "config names the variable %s: add it to secrets" .) -}}
{{- end -}}
{{- end -}}

{{- $writable := list "/var/lib/fold/" -}}
{{- range $values.volumeMounts }}{{ $writable = append $writable (printf "%s/" (trimSuffix "/" .mountPath)) }}{{ end -}}
{{- range $sink := dig "audit" "sinks" list $config -}}
{{- $fits := ne $sink.type "file" -}}
{{- range $writable }}{{ $fits = or $fits (hasPrefix . (default "" $sink.path)) }}{{ end -}}
{{- if not $fits -}}
{{- $mistakes = append $mistakes "a file audit sink needs a path under /var/lib/fold, or under one of volumeMounts" -}}
{{- end -}}
{{- end -}}

{{- with $mistakes }}{{ fail (printf "\n- %s" (join "\n- " .)) }}{{ end -}}
{{- end -}}
