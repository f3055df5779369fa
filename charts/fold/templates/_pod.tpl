{{- define "fold.pod" -}}
{{- $values := .Values -}}
{{- $selector := include "fold.selector" . | fromYaml -}}
metadata:
  labels: {{ merge (deepCopy $selector) $values.podLabels | toJson }}
  annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "fold") $values.podAnnotations | toJson }}
spec:
  serviceAccountName: {{ include "fold.serviceAccount" . | quote }}
  # Only fold-discovery gets a token.
  automountServiceAccountToken: false
  enableServiceLinks: false
  # The rest is for the gateway's last flush, and then the sidecars.
  terminationGracePeriodSeconds: {{ add $values.shutdown.pauseSeconds $values.shutdown.drainSeconds 15 }}
  securityContext: {{ toJson $values.podSecurityContext }}
  {{- range $key, $value := pick $values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- if and (include "fold.many" .) (not $values.topologySpreadConstraints) }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{ toJson $selector }}
  {{- end }}
  {{- if or $values.discovery.enabled $values.stdio.servers }}
  # These start before the gateway and stop after it. They listen on loopback, where no probe reaches.
  initContainers:
    {{- if $values.discovery.enabled }}
    {{- include "fold.discoverySidecar" . | nindent 4 }}
    {{- end }}
    {{- include "fold.stdioSidecars" . | indent 4 }}
  {{- end }}
  containers:
    - name: fold
      {{- include "fold.image" $values.image | nindent 6 }}
      args:
        - --host=0.0.0.0
        - --config=/etc/fold/fold.config.json
        - --state-dir=/var/lib/fold
        - --drain-timeout={{ int $values.shutdown.drainSeconds }}s
        - --log-format=json
        - --log-level={{ $values.logLevel }}
        {{- if $values.hotReload }}
        - --watch
        {{- end }}
        {{- range $values.extraArgs }}
        - {{ toJson . }}
        {{- end }}
      {{- $secrets := deepCopy $values.secrets }}
      {{- if $values.redis.urlSecret.name }}{{ $_ := set $secrets "REDIS_URL" $values.redis.urlSecret }}{{ end }}
      {{- if or $secrets $values.env }}
      env:
        {{- include "fold.secrets" $secrets | indent 8 }}
        {{- range $values.env }}
        - {{ toJson . }}
        {{- end }}
      {{- end }}
      {{- with $values.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      ports:
        - { name: http, containerPort: 8080 }
        - { name: metrics, containerPort: {{ int $values.metrics.port }} }
      # These two pages take any Host, so the Pod's address need not be in allowedHosts.
      startupProbe:
        httpGet: { path: /healthz, port: http }
        periodSeconds: 1
        failureThreshold: 60
      livenessProbe:
        httpGet: { path: /healthz, port: http }
        timeoutSeconds: 5
      readinessProbe:
        httpGet: { path: /readyz, port: http }
        periodSeconds: 5
        timeoutSeconds: 3
      {{- with int $values.shutdown.pauseSeconds }}
      lifecycle:
        preStop:
          sleep: { seconds: {{ . }} }
      {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{ toJson $values.resources }}
      securityContext: {{ toJson $values.securityContext }}
      volumeMounts:
        - { name: config, mountPath: /etc/fold, readOnly: true }
        - { name: state, mountPath: /var/lib/fold }
        {{- range $values.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - name: config
      secret:
        secretName: {{ include "fold.name" . }}{{ include "fold.configSuffix" . }}
    {{- if not (include "fold.persistent" .) }}
    - name: state
      emptyDir: {}
    {{- else if not (include "fold.many" .) }}
    - name: state
      persistentVolumeClaim:
        claimName: {{ default (printf "%s-state" (include "fold.name" .)) $values.state.existingClaim | quote }}
    {{- end }}
    {{- if $values.discovery.enabled }}
    - name: discovery-state
      emptyDir: {}
    - name: kube-api
      projected:
        sources:
          - serviceAccountToken: { path: token }
          - configMap:
              name: kube-root-ca.crt
              items: [{ key: ca.crt, path: ca.crt }]
    {{- end }}
    {{- range $id, $_ := $values.stdio.servers }}
    - name: stdio-{{ $id }}
      emptyDir: {}
    {{- end }}
    {{- range $values.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end -}}
