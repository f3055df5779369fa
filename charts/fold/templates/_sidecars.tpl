{{- define "fold.discoverySidecar" -}}
{{- $discovery := .Values.discovery -}}
- name: fold-discovery
  restartPolicy: Always
  {{- include "fold.image" $discovery.image | nindent 2 }}
  args:
    - --host=127.0.0.1
    - --config=/etc/fold/discovery.yaml
    # Reserves the ids and namespaces of the static upstreams, across reloads too.
    - --gateway-config=/etc/fold/fold.config.json
    - --state-file=/var/lib/fold/discovery.json
    - --cluster-domain={{ .Values.clusterDomain }}
    - --log-format=json
    - --log-level={{ .Values.logLevel }}
    {{- if $discovery.watch }}
    - --watch
    {{- end }}
    {{- range $key, $flag := dict "allowedAuthStrategies" "auth-strategies" "allowedSecretRefs" "secret-refs" "allowedCredentialHosts" "credential-hosts" }}
    {{- with dig "discovery" $key list $.Values.config }}
    - {{ printf "--allow-%s=%s" $flag (join "," .) | quote }}
    {{- end }}
    {{- end }}
    {{- range $discovery.extraArgs }}
    - {{ toJson . }}
    {{- end }}
  terminationMessagePolicy: FallbackToLogsOnError
  resources: {{ toJson $discovery.resources }}
  securityContext: {{ toJson .Values.securityContext }}
  volumeMounts:
    - { name: config, mountPath: /etc/fold, readOnly: true }
    - { name: discovery-state, mountPath: /var/lib/fold }
    - { name: kube-api, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
{{- end -}}

{{- define "fold.stdioSidecars" -}}
{{- $stdio := .Values.stdio -}}
{{- range $i, $id := keys $stdio.servers | sortAlpha }}
{{- $server := get $stdio.servers $id }}
- name: stdio-{{ $id }}
  restartPolicy: Always
  {{- include "fold.image" (merge (deepCopy (default dict $server.image)) $stdio.image) | nindent 2 }}
  command: [fold-stdio]
  args:
    - --port={{ include "fold.stdioPort" $i }}
    - --log-format=json
    - --log-level={{ $.Values.logLevel }}
    {{- range $variable, $_ := $server.secrets }}
    - --env={{ $variable }}
    {{- end }}
    {{- range $server.env }}
    - {{ printf "--env=%s" .name | quote }}
    {{- end }}
    {{- range concat (default list $server.extraArgs) (list "--") $server.command }}
    - {{ toJson . }}
    {{- end }}
  env:
    # npx and uvx write their caches there.
    - { name: HOME, value: /tmp }
    {{- include "fold.secrets" $server.secrets | indent 4 }}
    {{- range $server.env }}
    - {{ toJson . }}
    {{- end }}
  terminationMessagePolicy: FallbackToLogsOnError
  resources: {{ default $stdio.resources $server.resources | toJson }}
  securityContext: {{ toJson $.Values.securityContext }}
  volumeMounts:
    - { name: stdio-{{ $id }}, mountPath: /tmp }
    {{- range $server.volumeMounts }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end -}}
